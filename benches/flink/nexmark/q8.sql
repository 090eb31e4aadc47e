-- Monitor new users.
SET 'nexmark.event-time' = 'true';

WITH joined AS (
  SELECT window_start, window_end, id, name
  FROM TUMBLE(TABLE person, DESCRIPTOR(date_time), INTERVAL '10' SECOND)
), sellers AS (
  SELECT window_start, window_end, seller
  FROM TUMBLE(TABLE auction, DESCRIPTOR(date_time), INTERVAL '10' SECOND)
  GROUP BY window_start, window_end, seller
)
SELECT p.id, p.name, p.window_start
FROM joined p JOIN sellers s ON p.id = s.seller AND p.window_start = s.window_start AND p.window_end = s.window_end
