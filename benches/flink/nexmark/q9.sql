-- Winning bids, with the join of q4.
SET 'nexmark.event-time' = 'true';

SELECT id, item_name, description, initial_bid, reserve, date_time, expires, seller, category, extra,
  auction, bidder, price, bid_date_time, bid_extra
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY price DESC, bid_date_time, bidder) AS place
  FROM (
    SELECT a.id, a.item_name, a.description, a.initial_bid, a.reserve, CAST(a.date_time AS TIMESTAMP(3)) AS date_time,
      a.expires, a.seller, a.category, a.extra,
      b.auction, b.bidder, b.price, CAST(b.date_time AS TIMESTAMP(3)) AS bid_date_time, b.extra AS bid_extra
    FROM bid b JOIN auction FOR SYSTEM_TIME AS OF b.date_time a ON b.auction = a.id
    WHERE b.date_time <= a.expires
  )
)
WHERE place = 1
