module threshold

go 1.26
