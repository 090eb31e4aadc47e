-- Add channel id. Splitting is faster than a regular expression, and no URL starts with the parameter.
SELECT * FROM (
  SELECT auction, bidder, price, channel,
    CASE LOWER(channel)
      WHEN 'apple' THEN '0' WHEN 'google' THEN '1' WHEN 'facebook' THEN '2' WHEN 'baidu' THEN '3'
      ELSE SPLIT_INDEX(SPLIT_INDEX(url, '&channel_id=', 1), '&', 0)
    END AS channel_id
  FROM bid
)
WHERE channel_id IS NOT NULL
