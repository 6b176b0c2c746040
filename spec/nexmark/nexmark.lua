-- What several queries share.
local neap = require "neap"

local nexmark = {}

nexmark.GRACE_MS = 4000 -- Nexmark's events may be this far out of order.
nexmark.FOREVER_MS = 30 * 24 * 3600 * 1000 -- For the joins that have no bound in SQL.
nexmark.EUROS_PER_DOLLAR = neap.decimal "0.908"

function nexmark.day(time_ms) return os.date("!%Y-%m-%d", time_ms // 1000) end
function nexmark.minute(time_ms) return os.date("!%H:%M", time_ms // 1000) end

-- The reports count bids in three ranks of price.
function nexmark.rank(price)
  return price < 10000 and 1 or price < 1000000 and 2 or 3
end

-- The `initial` and `fold` of an aggregate that lists all the values which share the highest `field`.
function nexmark.highest(field)
  return function() return {} end, function(best, value)
    if not best[1] or value[field] > best[1][field] then return { value } end
    if value[field] == best[1][field] then table.insert(best, value) end
    return best
  end
end

-- The stream of `fn(auction, bid)` for each bid that was made while its auction was open.
function nexmark.valid_bids(graph, fn)
  return graph:input "auctions":join("valid-bids", graph:input "bids", function(auction, bid)
    if bid.date_time <= auction.expires then return fn(auction, bid) end
  end, { before_ms = 0, after_ms = nexmark.FOREVER_MS, grace_ms = nexmark.GRACE_MS })
end

return nexmark
