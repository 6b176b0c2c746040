-- URL directories: every bid, with the first three directories of its URL.
return function(graph)
  graph:input "bids"
    :map(function(bid)
      bid.dir1, bid.dir2, bid.dir3 = bid.url:match "^[^/]*//[^/]*/([^/]*)/([^/]*)/([^/]*)"
      bid.url, bid.date_time, bid.extra = nil, nil, nil
      return bid
    end)
    :send_to "results"
end
