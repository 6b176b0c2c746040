-- Side input: every bid, with the row of a small table that its auction picks.
return function(graph)
  graph:input "bids"
    :join_table("side", function(bid, row)
      return row
        and { auction = bid.auction, bidder = bid.bidder, price = bid.price, date_time = bid.date_time, value = row }
    end, { key = function(bid) return bid.auction % 10000 end, as_of = "now" })
    :send_to "results"
end
