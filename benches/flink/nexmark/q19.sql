-- Auction top 10.
SET 'table.exec.rank.topn-cache-size' = '200000';

SELECT auction, bidder, price, channel, url, date_time, extra, rank_number
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY auction ORDER BY price DESC, date_time, bidder) AS rank_number FROM bid
)
WHERE rank_number <= 10
