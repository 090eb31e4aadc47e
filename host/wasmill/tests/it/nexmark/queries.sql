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
