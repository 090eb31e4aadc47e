-- Highest bid. It gives one bid where several tie, but is faster than joining the bids to each window's maximum.
SET 'nexmark.event-time' = 'true';

SELECT auction, price, bidder, date_time, extra
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
  FROM TUMBLE(TABLE bid, DESCRIPTOR(date_time), INTERVAL '10' SECOND)
)
WHERE place = 1
