-- What each job of benches/nexmark should give, over the tables person, auction and bid.

CREATE MACRO floor_to(moment, seconds) AS to_timestamp(epoch_us(moment) // 1000000 // seconds * seconds);

CREATE VIEW q0 AS SELECT auction, bidder, price, date_time, extra FROM bid;

CREATE VIEW q1 AS SELECT auction, bidder, 0.908 * price AS price, date_time, extra FROM bid;

CREATE VIEW q2 AS SELECT auction, price FROM bid WHERE auction % 123 = 0;

CREATE VIEW q3 AS
SELECT name, city, state, auction.id
FROM auction JOIN person ON seller = person.id
WHERE category = 10 AND state IN ('or', 'id', 'ca');

CREATE VIEW q9 AS
SELECT a.*, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra
FROM auction a JOIN bid b ON a.id = b.auction AND b.date_time BETWEEN a.date_time AND a.expires
QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time, b.bidder, b.extra) = 1;

CREATE VIEW q4 AS SELECT category, sum(price) // count(*) AS avg_price FROM q9 GROUP BY category;

CREATE VIEW q5 AS
SELECT auction, count(*) AS num
FROM bid, range(5) slides(slide)
GROUP BY auction, floor_to(date_time, 2) - to_seconds(2 * slide)
QUALIFY num = max(num) OVER (PARTITION BY floor_to(date_time, 2) - to_seconds(2 * slide));

CREATE VIEW q6 AS
SELECT seller, sum(price) // count(*) AS avg_price
FROM (FROM q9 QUALIFY row_number() OVER (PARTITION BY seller ORDER BY expires DESC, id DESC) <= 10)
GROUP BY seller;

CREATE VIEW q7 AS
SELECT auction, price, bidder, date_time, extra
FROM bid JOIN (SELECT floor_to(date_time, 10) AS opens, max(price) AS highest FROM bid GROUP BY opens)
    ON price = highest AND date_time BETWEEN opens AND opens + INTERVAL 10 SECONDS;

CREATE VIEW q8 AS
SELECT id, name, floor_to(date_time, 10) AS window_start
FROM person
WHERE EXISTS (
    FROM auction WHERE seller = person.id AND floor_to(auction.date_time, 10) = floor_to(person.date_time, 10)
);

CREATE VIEW q10 AS SELECT *, date_time::DATE AS dt, strftime(date_time, '%H:%M') AS hm FROM q0;

CREATE VIEW q11 AS
WITH gaps AS (
    SELECT bidder, date_time,
        date_time > lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) + INTERVAL 10 SECONDS AS follows_gap
    FROM bid
), sessions AS (
    SELECT *, count(*) FILTER (follows_gap) OVER (PARTITION BY bidder ORDER BY date_time) AS session FROM gaps
)
SELECT bidder, count(*) AS value, min(date_time) AS window_start, max(date_time) + INTERVAL 10 SECONDS AS window_end
FROM sessions
GROUP BY bidder, session;

-- Its windows depend on the clock, so this is their total.
CREATE VIEW q12 AS SELECT bidder, count(*) AS bid_count FROM bid GROUP BY bidder;

CREATE VIEW q13 AS SELECT auction, bidder, price, date_time, (auction % 10000)::TEXT AS value FROM bid;

CREATE VIEW q14 AS
SELECT *,
    CASE WHEN hour(date_time) IN (7, 19) THEN 'otherTime' WHEN hour(date_time) BETWEEN 8 AND 18 THEN 'dayTime' ELSE 'nightTime' END
        AS bid_time_type,
    len(string_split(extra, 'c')) - 1 AS c_counts
FROM q1
WHERE price > 1000000 AND price < 50000000;

CREATE VIEW ranked AS
SELECT *, strftime(date_time, '%Y-%m-%d') AS day, 1 + (price >= 10000)::INT + (price >= 1000000)::INT AS rank FROM bid;

-- The rows without a channel are those of whole days.
CREATE VIEW statistics AS
SELECT channel, day, strftime(max(date_time), '%H:%M') AS minute,
    count(*) AS total_bids,
    count(*) FILTER (rank = 1) AS rank1_bids,
    count(*) FILTER (rank = 2) AS rank2_bids,
    count(*) FILTER (rank = 3) AS rank3_bids,
    count(DISTINCT bidder) AS total_bidders,
    count(DISTINCT bidder) FILTER (rank = 1) AS rank1_bidders,
    count(DISTINCT bidder) FILTER (rank = 2) AS rank2_bidders,
    count(DISTINCT bidder) FILTER (rank = 3) AS rank3_bidders,
    count(DISTINCT auction) AS total_auctions,
    count(DISTINCT auction) FILTER (rank = 1) AS rank1_auctions,
    count(DISTINCT auction) FILTER (rank = 2) AS rank2_auctions,
    count(DISTINCT auction) FILTER (rank = 3) AS rank3_auctions
FROM ranked
GROUP BY day, ROLLUP (channel);

CREATE VIEW q15 AS SELECT * EXCLUDE (channel, minute) FROM statistics WHERE channel IS NULL;

CREATE VIEW q16 AS FROM statistics WHERE channel IS NOT NULL;

CREATE VIEW q17 AS
SELECT auction, day, count(*) AS total_bids,
    count(*) FILTER (rank = 1) AS rank1_bids,
    count(*) FILTER (rank = 2) AS rank2_bids,
    count(*) FILTER (rank = 3) AS rank3_bids,
    min(price) AS min_price, max(price) AS max_price, sum(price) // count(*) AS avg_price, sum(price) AS sum_price
FROM ranked
GROUP BY auction, day;

CREATE VIEW q18 AS
FROM bid
QUALIFY row_number() OVER (
    PARTITION BY bidder, auction ORDER BY date_time DESC, price DESC, channel DESC, url DESC, extra DESC
) = 1;

CREATE VIEW q19 AS
SELECT *,
    row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time, bidder, channel, url, extra) AS rank_number
FROM bid
QUALIFY rank_number <= 10;

CREATE VIEW q20 AS
SELECT b.*, a.* EXCLUDE (auction_id)
FROM bid b JOIN (SELECT COLUMNS('(.*)') AS 'auction_\1' FROM auction) a ON auction = auction_id
WHERE auction_category = 10;

CREATE VIEW q21 AS
SELECT auction, bidder, price, channel,
    CASE lower(channel)
        WHEN 'apple' THEN '0'
        WHEN 'google' THEN '1'
        WHEN 'facebook' THEN '2'
        WHEN 'baidu' THEN '3'
        ELSE regexp_extract_all(url, '(&|^)channel_id=([^&]*)', 2)[1]
    END AS channel_id
FROM bid
WHERE channel_id IS NOT NULL;

CREATE VIEW q22 AS
SELECT auction, bidder, price, channel, parts[4] AS dir1, parts[5] AS dir2, parts[6] AS dir3
FROM (SELECT *, string_split(url, '/') AS parts FROM bid);
