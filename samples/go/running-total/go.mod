module running-total

go 1.26
