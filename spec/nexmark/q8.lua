-- New users: people who opened an auction within the same 10 s window in which they joined.
local neap = require "neap"
local nexmark = require "nexmark"

return function(graph)
  local sellers = graph:input "auctions"
    :map(function(auction) return { seller = auction.seller } end)
    :partition_by("by-seller", function(auction) return auction.seller end)

  graph:input "people"
    :merge(sellers)
    :window("newcomers", neap.tumbling(10000, { grace_ms = nexmark.GRACE_MS }))
    :aggregate(function() return {} end, function(seen, event)
      return { name = seen.name or event.name, seller = seen.seller or event.seller }
    end)
    :filter(function(pane) return pane.value.name and pane.value.seller end)
    :map(function(pane) return { id = pane.value.seller, name = pane.value.name, start_ms = pane.start_ms } end)
    :send_to "results"
end
