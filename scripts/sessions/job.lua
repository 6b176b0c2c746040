-- Groups each user's page views into visits, and adds the user's plan from a table. Try it on the samples:
--
--   neap run scripts/sessions --input-format records \
--     --input views=scripts/sessions/views.jsonl --input profiles=scripts/sessions/profiles.jsonl
local neap = require "neap"

return neap.application {
  name = "sessions",
  streams = "visits",
  inputs = { views = { topic = "page-views" } },
  outputs = { visits = {}, late_views = { topic = "late-page-views" } },
  tables = { profiles = { topic = "profiles", global = true } },
}
