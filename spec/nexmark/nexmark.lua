-- What several queries share.
local neap = require "neap"

local nexmark = {}

nexmark.GRACE_MS = 4000 -- Nexmark's events may be this far out of order.
nexmark.EUROS_PER_DOLLAR = neap.decimal "0.908"

function nexmark.day(time_ms) return os.date("!%Y-%m-%d", time_ms // 1000) end
function nexmark.minute(time_ms) return os.date("!%H:%M", time_ms // 1000) end

-- The reports count bids in three ranks of price.
function nexmark.rank(price)
  return price < 10000 and 1 or price < 1000000 and 2 or 3
end

-- The stream of `fn(auction, bid)` for each bid that was made while its auction was open.
function nexmark.valid_bids(graph, fn)
  return graph:input "auctions":join("valid-bids", graph:input "bids", function(auction, bid)
    if bid.date_time <= auction.expires then return fn(auction, bid) end
  end, { before_ms = 0, after_ms = math.huge, grace_ms = nexmark.GRACE_MS })
end

return nexmark
