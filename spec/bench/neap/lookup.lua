-- Sends the row of each message's user. If asked, it tells the harness what the table holds at the end.
local Lookup = {}

function Lookup:init(context)
  self.users = context.task:table "users"
end

function Lookup:process(envelope, collector)
  collector:send("results", envelope.key, self.users:get(envelope.key))
end

function Lookup:close()
  if not os.getenv "BENCH_AUDIT" then return end
  local keys, right = 0, 0
  for user, row in self.users:all() do
    keys, right = keys + 1, right + (row:find(user, 1, true) and 1 or 0)
  end
  print(("bench: %d keys total %d"):format(keys, right))
end

return Lookup
