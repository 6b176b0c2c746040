local Filter = {}

function Filter:process(envelope, collector)
  local view = envelope.value
  if not view.bot and view.bytes >= 1000 then
    collector:send("results", envelope.key, { id = view.id, user = view.user, page = view.page, bytes = view.bytes })
  end
end

return Filter
