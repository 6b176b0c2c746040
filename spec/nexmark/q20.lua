-- Expand bid with auction: every bid in an auction of category 10, with that auction. Either may come first.
return function(graph)
  local auctions = graph:input "auctions":filter(function(auction) return auction.category == 10 end)

  graph:input "bids"
    :join("with-auction", auctions, function(bid, auction)
      return {
        auction = bid.auction, bidder = bid.bidder, price = bid.price, channel = bid.channel, url = bid.url,
        bid_date_time = bid.date_time, bid_extra = bid.extra,
        item_name = auction.item_name, description = auction.description, initial_bid = auction.initial_bid,
        reserve = auction.reserve, auction_date_time = auction.date_time, expires = auction.expires,
        seller = auction.seller, category = auction.category, auction_extra = auction.extra,
      }
    end, { before_ms = math.huge, after_ms = math.huge })
    :send_to "results"
end
