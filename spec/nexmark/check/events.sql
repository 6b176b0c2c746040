-- The input topics, from the table `generated`.
--
-- The crate's events start at the present, are in order, and a million of them span 100 s: no session would end, and no
-- hour or day. So they are spread over 1,000 s from a fixed date, with an hour's pause after each 40 s, and each is
-- delayed by less than Nexmark's 4 s. `arrival` is their order in the topic.
CREATE TABLE span AS
SELECT min(t) AS first, max(t) - min(t) + 1 AS length
FROM (SELECT coalesce(person.date_time, auction.date_time, bid.date_time) AS t FROM generated);

CREATE MACRO paused(ms) AS epoch_ms(TIMESTAMP '2024-02-28 23:59:30') + ms + ms // 40000 * 3600000;
CREATE MACRO spread(t, first, length) AS paused((t - first) * 1000000 // length);
CREATE MACRO delayed(t, identity) AS (t + hash(identity) % 4000, identity);

CREATE TABLE people AS
SELECT *, row_number() OVER (ORDER BY delayed(date_time, id)) AS arrival
FROM (
    SELECT person.* REPLACE (spread(person.date_time, first, length) AS date_time, upper(person.state) AS state)
    FROM generated, span WHERE person IS NOT NULL
);

CREATE TABLE auctions AS
SELECT *, row_number() OVER (ORDER BY delayed(date_time, id)) AS arrival
FROM (
    SELECT auction.* REPLACE (
        spread(auction.date_time, first, length) AS date_time, spread(auction.expires, first, length) AS expires)
    FROM generated, span WHERE auction IS NOT NULL
);

CREATE TABLE bids AS
SELECT *, row_number() OVER (ORDER BY delayed(date_time, extra || auction)) AS arrival
FROM (
    SELECT bid.* REPLACE (spread(bid.date_time, first, length) AS date_time)
    FROM generated, span WHERE bid IS NOT NULL
);

-- The side input of q13. It lacks some keys, so that the join has bids to leave out.
CREATE TABLE side AS SELECT n AS id, 'row ' || n AS value FROM range(10000) AS numbers(n) WHERE n % 7 > 0;

DROP TABLE generated;

-- What is written to each topic.
CREATE MACRO records(topic, key_column) AS TABLE
SELECT COLUMNS(lambda c: c = key_column) AS key, to_json(struct_pack(*COLUMNS(* EXCLUDE arrival))) AS value
FROM query_table(topic) ORDER BY arrival;

CREATE VIEW people_records AS FROM records('people', 'id');
CREATE VIEW auctions_records AS FROM records('auctions', 'id');
CREATE VIEW bids_records AS FROM records('bids', 'auction');
CREATE VIEW side_records AS SELECT id AS key, to_json(value) AS value FROM side;
