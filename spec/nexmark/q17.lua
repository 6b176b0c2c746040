-- Auction statistics: a running report on each auction and day.
local neap = require "neap"
local nexmark = require "nexmark"

local function add(total, bid)
  local rank = nexmark.rank(bid.price)
  total.ranks[rank], total.sum = total.ranks[rank] + 1, total.sum + bid.price
  total.min, total.max = math.min(total.min or bid.price, bid.price), math.max(total.max or bid.price, bid.price)
  return total
end

return function(graph)
  graph:input "bids"
    :window("per-day", neap.calendar("day", { emit = "updates", grace_ms = nexmark.GRACE_MS }))
    :aggregate(function() return { ranks = { 0, 0, 0 }, sum = 0 } end, add)
    :filter(function(pane) return not pane.final end) -- It would repeat the last update.
    :map(function(pane, auction)
      local total, ranks = pane.value, pane.value.ranks
      local count = ranks[1] + ranks[2] + ranks[3]
      return {
        auction = tonumber(auction), day = nexmark.day(pane.start_ms),
        total_bids = count, rank1_bids = ranks[1], rank2_bids = ranks[2], rank3_bids = ranks[3],
        min_price = total.min, max_price = total.max, avg_price = total.sum // count, sum_price = total.sum,
      }
    end)
    :send_to "results"
end
