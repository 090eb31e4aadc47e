-- Hot items.
SET 'nexmark.event-time' = 'true';

WITH counts AS (
  SELECT window_start, window_end, auction, COUNT(*) AS num
  FROM HOP(TABLE bid, DESCRIPTOR(date_time), INTERVAL '2' SECOND, INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, auction
), most AS (
  SELECT window_start, window_end, MAX(num) AS num FROM counts GROUP BY window_start, window_end
)
SELECT c.auction, c.num
FROM counts c JOIN most m ON c.window_start = m.window_start AND c.window_end = m.window_end AND c.num >= m.num
