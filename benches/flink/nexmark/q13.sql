-- Bounded side input join.
SELECT b.auction, b.bidder, b.price, b.date_time, s.`value`
FROM (SELECT *, auction % 10000 AS `key`, PROCTIME() AS taken FROM bid) b
JOIN side_input FOR SYSTEM_TIME AS OF b.taken s ON b.`key` = s.`key`
