local http = require("neap").http

local Enrich = {}

function Enrich:init(context)
  self.counts = context.task:store "counts"
  self.url = os.getenv "BENCH_SERVICE" .. "/views/"
end

function Enrich:process(envelope, collector)
  local view = envelope.value
  local count = (self.counts:get(view.user) or 0) + 1
  local reply = http.get(self.url .. view.id)
  self.counts:put(view.user, count)
  collector:send("results", view.user, { id = view.id, path = reply.json.path, count = count })
end

return Enrich
