-- Seeded events in the shape of the nexmark crate's, for runs too small to be worth compiling it: in each 50, a person,
-- three auctions and 46 bids. Prices are few, so that ties are common, and lie on the reports' bounds. Ids
-- pass 20,000, where q13's key wraps round.
CREATE MACRO pick(n, what, choices) AS (hash(getvariable('seed') || '/' || n || '/' || what) % choices)::BIGINT;
CREATE MACRO one_of(n, what, list) AS list[1 + pick(n, what, len(list))];
CREATE MACRO word(n, what) AS left(md5(getvariable('seed') || '/' || n || '/' || what), 4 + pick(n, what, 20));
-- One of the latest ids, or of the next few. Half the time it is a hot one.
CREATE MACRO recent(n, what, latest, active) AS 19800 + CASE
    WHEN pick(n, 'hot ' || what, 2) = 0 THEN latest // 10 * 10
    ELSE greatest(0, latest + 3 - pick(n, what, active)) END;

CREATE TABLE generated AS
SELECT
    CASE WHEN n % 50 = 0 THEN {
        id: 19800 + n // 50, name: word(n, 'name'), email_address: word(n, 'email') || '@example.com',
        credit_card: word(n, 'card'), city: word(n, 'city'), state: one_of(n, 'state', ['az', 'ca', 'id', 'or', 'wa']),
        date_time: n // 10, extra: word(n, 'extra')
    } END AS person,
    CASE WHEN n % 50 BETWEEN 1 AND 3 THEN {
        id: 19799 + n // 50 * 3 + n % 50, item_name: word(n, 'item'), description: word(n, 'description'),
        initial_bid: pick(n, 'initial', 1000), reserve: 1000 + pick(n, 'reserve', 1000), date_time: n // 10,
        expires: n // 10 + 1 + pick(n, 'length', 60), seller: recent(n, 'seller', n // 50, 20),
        category: 10 + pick(n, 'category', 5), extra: word(n, 'extra')
    } END AS auction,
    CASE WHEN n % 50 > 3 THEN {
        auction: recent(n, 'auction', n // 50 * 3, 30), bidder: recent(n, 'bidder', n // 50, 20),
        price: (10 ** (2 + pick(n, 'digits', 6)))::BIGINT * (1 + pick(n, 'price', 9)),
        channel: one_of(n, 'channel', ['Apple', 'Google', 'Facebook', 'Baidu', 'channel-1', 'channel-2', 'channel-3']),
        url: concat_ws('/', 'https://example.com', word(n, 1), word(n, 2), word(n, 3), 'item.htm?query=1')
            || one_of(n, 'url', ['', '&channel_id=' || n, '&channel_id=' || n || '&x=1', '&old_channel_id=7']),
        date_time: n // 10, extra: word(n, 'extra')
    } END AS bid
FROM range(getvariable('events')) AS numbers(n);
