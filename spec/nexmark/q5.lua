-- Hot items: every 2 s, the auctions with the most bids in the last 10 s.
local neap = require "neap"
local nexmark = require "nexmark"

return function(graph)
  graph:input "bids"
    :window("bids-per-auction", neap.hopping(10000, 2000, { grace_ms = nexmark.GRACE_MS }))
    :count()
    :map(function(pane, auction) return { auction = tonumber(auction), num = pane.value } end)
    :partition_by("by-window", function(_, _, meta) return meta.timestamp end)
    :window("hottest", neap.tumbling(2000))
    :top(1, function(item) return item.num end, { ties = true })
    :flat_map(function(pane) return pane.value end)
    :send_to "results"
end
