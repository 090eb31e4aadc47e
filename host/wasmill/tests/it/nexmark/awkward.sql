-- Rewrites the generator's events into the folder `awkward`, with what it seldom or never gives.

-- Time passes 40 times as fast, in half seconds. So times tie, fall on the edges of windows, and leave gaps.
-- It starts half a minute before midnight.
CREATE MACRO coarse(moment) AS
    to_timestamp(1436918370 + (epoch_ms(moment) - 1436918400000) * 40 // 500 / 2);

-- Rows are up to 3.5 s out of order, which the jobs' watermarks allow.
CREATE MACRO arrival(moment, salt) AS epoch_ms(moment) + hash(salt) % 3500;

COPY (
    FROM (SELECT * REPLACE (coarse(date_time) AS date_time) FROM person)
    ORDER BY arrival(date_time, extra)
) TO 'awkward/person/all.parquet';

-- Some auctions are missing, so their bids wait in vain.
COPY (
    FROM (SELECT * REPLACE (coarse(date_time) AS date_time, coarse(expires) AS expires) FROM auction WHERE id % 7 > 0)
    ORDER BY arrival(date_time, extra)
) TO 'awkward/auction/all.parquet';

-- Prices tie, pass 32 bits and lie on the edges of ranks. Auctions tie in their numbers of bids, since the hot ones are gone.
COPY (
    FROM (
        SELECT * REPLACE (
            coarse(date_time) AS date_time,
            [0, 10_000, 1_000_000, 2_000_000, 4e9, 5e9, 6e9, 7e9, 8e9][1 + price % 9]::BIGINT AS price,
            if(price % 5 = 0, upper(channel), channel) AS channel,
            coalesce(
                ['', 'channel_id=', 'a/b/c/é', '///x//', 'a?channel_id=1', 'a&my_channel_id=1&channel_id=2&channel_id=3']
                    [price % 23],
                url
            ) AS url
        )
        FROM bid
        WHERE auction % 100 > 0
    )
    ORDER BY arrival(date_time, extra)
) TO 'awkward/bid/all.parquet';
