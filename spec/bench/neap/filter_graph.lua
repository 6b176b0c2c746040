-- filter.lua, in the streams API.
return function(graph)
  graph:input "events"
    :filter(function(view) return not view.bot and view.bytes >= 1000 end)
    :map(function(view) return { id = view.id, user = view.user, page = view.page, bytes = view.bytes } end)
    :send_to "results"
end
