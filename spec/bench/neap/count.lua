local Count = {}

function Count:init(context)
  self.counts = context.task:store "counts"
end

function Count:process(envelope, collector)
  local view = envelope.value
  local user = view.user
  local count = (self.counts:get(user) or 0) + 1
  self.counts:put(user, count)
  collector:send("results", user, { id = view.id, user = user, count = count })
end

return Count
