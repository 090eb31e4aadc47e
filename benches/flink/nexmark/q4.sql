-- Average price for a category. The temporal join matches no bid from before its auction, and lets go of each bid
-- at the watermark. A regular join would keep them all, and is slower.
SET 'nexmark.event-time' = 'true';
SET 'table.exec.mini-batch.enabled' = 'true';
SET 'table.exec.mini-batch.allow-latency' = '10 s';
SET 'table.exec.mini-batch.size' = '50000';

SELECT category, AVG(highest) AS avg_price
FROM (
  SELECT a.category, MAX(b.price) AS highest
  FROM bid b JOIN auction FOR SYSTEM_TIME AS OF b.date_time a ON b.auction = a.id
  WHERE b.date_time <= a.expires
  GROUP BY a.id, a.category
)
GROUP BY category
