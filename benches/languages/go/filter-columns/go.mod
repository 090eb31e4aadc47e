module filter-columns

go 1.26
