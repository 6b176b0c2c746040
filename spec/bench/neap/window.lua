local neap = require "neap"

return function(graph)
  graph:input("events", { timestamp = function(view) return view.time end })
    :window("per-minute", neap.tumbling(60000))
    :aggregate(function() return 0 end, function(count) return count + 1 end)
    :map(function(pane, user) return { user = user, start = pane.start_ms, count = pane.value } end)
    :send_to "results"
end
