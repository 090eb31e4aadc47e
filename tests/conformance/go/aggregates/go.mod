module aggregates

go 1.26
