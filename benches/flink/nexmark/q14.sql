-- Calculation. 99 is the byte of `c`.
SELECT * FROM (
  SELECT auction, bidder, price * 0.908 AS price,
    CASE
      WHEN HOUR(date_time) BETWEEN 8 AND 18 THEN 'dayTime'
      WHEN HOUR(date_time) <= 6 OR HOUR(date_time) >= 20 THEN 'nightTime'
      ELSE 'otherTime'
    END AS bid_time_type,
    date_time, extra, count_byte(extra, 99) AS c_counts
  FROM bid
)
WHERE price > 1000000 AND price < 50000000
