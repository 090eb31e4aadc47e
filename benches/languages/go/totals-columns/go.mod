module totals-columns

go 1.26
