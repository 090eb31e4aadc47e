-- Processing time windows. The suite's last 10 s, which is longer than a run.
SET 'nexmark.bid-count' = 'bid_count';

WITH clocked AS (SELECT bidder, PROCTIME() AS taken FROM bid)
SELECT bidder, COUNT(*) AS bid_count, window_start, window_end
FROM TUMBLE(TABLE clocked, DESCRIPTOR(taken), INTERVAL '1' SECOND)
GROUP BY bidder, window_start, window_end
