-- What each query must give, over all the events at once.
CREATE MACRO day_of(ms) AS strftime(epoch_ms(ms), '%Y-%m-%d');
CREATE MACRO minute_of(ms) AS strftime(epoch_ms(ms), '%H:%M');
CREATE MACRO floor_to(ms, step) AS ms - ms % step;
CREATE MACRO mean(price) AS sum(price) // count(*);

-- Each auction that had a bid while it was open, with the highest.
CREATE VIEW sales AS
SELECT a.* EXCLUDE arrival, b.auction, b.bidder, b.price, b.date_time AS bid_date_time, b.extra AS bid_extra
FROM auctions a JOIN bids b ON b.auction = a.id AND a.date_time <= b.date_time AND b.date_time <= a.expires
QUALIFY row_number() OVER (PARTITION BY a.id ORDER BY b.price DESC, b.date_time, b.arrival) = 1;

CREATE VIEW ranked AS
SELECT *, day_of(date_time) AS day, 1 + (price >= 10000)::INT + (price >= 1000000)::INT AS r FROM bids;

-- With a channel of NULL, the whole day's.
CREATE VIEW reports AS
SELECT channel, day, minute_of(max(date_time)) AS minute,
    count(*) AS total_bids, count_if(r = 1) AS rank1_bids, count_if(r = 2) AS rank2_bids, count_if(r = 3) AS rank3_bids,
    count(DISTINCT bidder) AS total_bidders,
    count(DISTINCT if(r = 1, bidder, NULL)) AS rank1_bidders,
    count(DISTINCT if(r = 2, bidder, NULL)) AS rank2_bidders,
    count(DISTINCT if(r = 3, bidder, NULL)) AS rank3_bidders,
    count(DISTINCT auction) AS total_auctions,
    count(DISTINCT if(r = 1, auction, NULL)) AS rank1_auctions,
    count(DISTINCT if(r = 2, auction, NULL)) AS rank2_auctions,
    count(DISTINCT if(r = 3, auction, NULL)) AS rank3_auctions
FROM ranked GROUP BY day, ROLLUP (channel);

CREATE VIEW q0 AS SELECT * EXCLUDE (channel, url, arrival) FROM bids;

CREATE VIEW q1 AS SELECT * REPLACE (price * 0.908 AS price) FROM q0;

CREATE VIEW q2 AS SELECT auction, price FROM bids WHERE auction % 123 = 0;

CREATE VIEW q3 AS
SELECT name, city, state, a.id
FROM people p JOIN auctions a ON p.id = seller WHERE state IN ('CA', 'ID', 'OR') AND category = 10;

CREATE VIEW q4 AS SELECT category, mean(price) AS price FROM sales GROUP BY category;

CREATE VIEW q5 AS
SELECT auction, count(*) AS num
FROM (SELECT auction, floor_to(date_time, 2000) - back AS start_ms FROM bids, range(0, 10000, 2000) AS steps(back))
GROUP BY auction, start_ms
QUALIFY rank() OVER (PARTITION BY start_ms ORDER BY num DESC) = 1;

CREATE VIEW q6 AS
SELECT seller, mean(price) AS price
FROM (FROM sales QUALIFY row_number() OVER (PARTITION BY seller ORDER BY expires DESC, id DESC) <= 10)
GROUP BY seller;

CREATE VIEW q7 AS FROM q0 QUALIFY price = max(price) OVER (PARTITION BY date_time // 10000);

CREATE VIEW q8 AS
SELECT id, name, floor_to(date_time, 10000) AS start_ms
FROM people p SEMI JOIN auctions a ON seller = p.id AND a.date_time // 10000 = p.date_time // 10000;

CREATE VIEW q9 AS FROM sales;

CREATE VIEW q10 AS SELECT *, day_of(date_time) AS day, minute_of(date_time) AS minute FROM q0;

CREATE VIEW q11 AS
WITH gaps AS (
    SELECT bidder, date_time, date_time - lag(date_time) OVER (PARTITION BY bidder ORDER BY date_time) AS gap FROM bids
), sessions AS (
    SELECT *, count(*) FILTER (gap >= 10000) OVER (PARTITION BY bidder ORDER BY date_time) AS session FROM gaps
)
SELECT bidder, count(*) AS bid_count, min(date_time) AS start_ms, max(date_time) + 10000 AS end_ms
FROM sessions GROUP BY bidder, session;

-- Its windows depend on the clock, so only their totals are known.
CREATE VIEW q12 AS SELECT bidder, count(*) AS bid_count FROM bids GROUP BY bidder;

CREATE VIEW q13 AS SELECT auction, bidder, price, date_time, value FROM bids JOIN side ON id = auction % 10000;

CREATE VIEW q14 AS
SELECT * EXCLUDE hour,
    CASE WHEN hour IN (7, 19) THEN 'otherTime' WHEN hour BETWEEN 8 AND 18 THEN 'dayTime' ELSE 'nightTime' END
        AS time_of_day,
    length(extra) - length(replace(extra, 'c', '')) AS c_count
FROM (SELECT *, hour(epoch_ms(date_time)) AS hour FROM q1) WHERE price > 1000000 AND price < 50000000;

CREATE VIEW q15 AS SELECT * EXCLUDE (channel, minute) FROM reports WHERE channel IS NULL;

CREATE VIEW q16 AS FROM reports WHERE channel IS NOT NULL;

CREATE VIEW q17 AS
SELECT auction, day,
    count(*) AS total_bids, count_if(r = 1) AS rank1_bids, count_if(r = 2) AS rank2_bids, count_if(r = 3) AS rank3_bids,
    min(price) AS min_price, max(price) AS max_price, mean(price) AS avg_price, sum(price) AS sum_price
FROM ranked GROUP BY auction, day;

CREATE VIEW q18 AS
SELECT * EXCLUDE arrival FROM bids
QUALIFY row_number() OVER (PARTITION BY auction, bidder ORDER BY date_time DESC, arrival DESC) = 1;

CREATE VIEW q19 AS
SELECT * EXCLUDE arrival, row_number() OVER (PARTITION BY auction ORDER BY price DESC, date_time, arrival) AS place
FROM bids QUALIFY place <= 10;

CREATE VIEW q20 AS
SELECT b.* EXCLUDE (date_time, extra, arrival), b.date_time AS bid_date_time, b.extra AS bid_extra,
    a.* EXCLUDE (id, date_time, extra, arrival), a.date_time AS auction_date_time, a.extra AS auction_extra
FROM bids b JOIN auctions a ON a.id = b.auction AND category = 10;

CREATE VIEW q21 AS
SELECT auction, bidder, price, channel, coalesce(
    (list_position(['apple', 'google', 'facebook', 'baidu'], lower(channel)) - 1)::VARCHAR,
    substr(list_filter(split(url, '&'), lambda part: starts_with(part, 'channel_id='))[1], 12)) AS channel_id
FROM bids WHERE channel_id IS NOT NULL;

CREATE VIEW q22 AS
SELECT auction, bidder, price, channel, parts[4] AS dir1, parts[5] AS dir2, parts[6] AS dir3
FROM (SELECT *, split(url, '/') AS parts FROM bids);
