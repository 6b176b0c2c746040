-- Average price for a category: the mean of its auctions' highest bids so far, rounded down.
local nexmark = require "nexmark"

local function change(sign)
  return function(total, sale)
    return { category = sale.category, sum = total.sum + sign * sale.price, count = total.count + sign }
  end
end

return function(graph)
  nexmark.valid_bids(graph, function(auction, bid) return { category = auction.category, price = bid.price } end)
    :top("highest", 1, function(sale) return sale.price end)
    :map(function(best) return best[1] end)
    :group_by("by-category", function(sale) return sale.category end)
    :aggregate(function() return { sum = 0, count = 0 } end, change(1), change(-1))
    :map(function(total) return { category = total.category, price = total.sum // total.count } end)
    :send_to "results"
end
