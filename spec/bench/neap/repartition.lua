-- Moves each event to the task of its page. It is read as text, because the probe wants the same bytes back.
return function(graph)
  graph:input "events"
    :partition_by("by-page", function(text) return text:match '"page":"(.-)"' end)
    :send_to "results"
end
