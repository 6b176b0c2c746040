-- Last bid: each bidder's latest in each auction.
return function(graph)
  graph:input "bids"
    :partition_by("by-auction-and-bidder", function(bid) return bid.auction .. "/" .. bid.bidder end)
    :reduce("latest", function(latest, bid) return bid.date_time >= latest.date_time and bid or latest end)
    :send_to "results"
end
