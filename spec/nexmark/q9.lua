-- Winning bids: each auction with its highest bid so far. Of equal bids, the earlier wins.
local nexmark = require "nexmark"

return function(graph)
  nexmark.valid_bids(graph, function(auction, bid)
    return {
      id = auction.id, item_name = auction.item_name, description = auction.description,
      initial_bid = auction.initial_bid, reserve = auction.reserve, date_time = auction.date_time,
      expires = auction.expires, seller = auction.seller, category = auction.category, extra = auction.extra,
      auction = bid.auction, bidder = bid.bidder, price = bid.price, bid_date_time = bid.date_time,
      bid_extra = bid.extra,
    }
  end)
    :top("winner", 1, function(sale) return sale.price end)
    :map(function(best) return best[1] end)
    :send_to "results"
end
