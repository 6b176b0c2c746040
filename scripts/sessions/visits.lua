local neap = require "neap"

local MINUTE_MS = 60 * 1000
local GAP_MS = 30 * MINUTE_MS

---@alias example.View { user: string, page: string, time: integer }
---@alias example.Visit { views: integer, landing_page: string?, landed_ms: integer? }

---@return example.Visit
local function new_visit()
  return { views = 0 }
end

---Views may come out of order, so the landing page is that of the earliest, not of the first to arrive.
---@param visit example.Visit
---@param view example.View
---@return example.Visit
local function add_view(visit, view)
  visit.views = visit.views + 1
  if not visit.landed_ms or view.time < visit.landed_ms then
    visit.landing_page, visit.landed_ms = view.page, view.time
  end
  return visit
end

---For a view that comes late and closes the gap between two visits.
---@param earlier example.Visit
---@param later example.Visit
---@return example.Visit
local function merge_visits(earlier, later)
  earlier.views = earlier.views + later.views
  return earlier
end

---@param pane neap.Pane
---@param profile { plan: string }?
---@param user string
---@return table
local function describe_visit(pane, profile, user)
  return {
    user = user,
    plan = neap.get(profile, "plan") or "none",
    started_ms = pane.start_ms,
    lasted_ms = pane.end_ms - GAP_MS - pane.start_ms,
    views = pane.value.views,
    landing_page = pane.value.landing_page,
  }
end

---@param graph neap.Graph
return function(graph)
  graph:input("views", { timestamp = function(view) return view.time end })
    :filter(function(view) return view ~= nil end)
    :partition_by("by-user", function(view) return view.user end)
    :window("visits", neap.session(GAP_MS, { grace_ms = 5 * MINUTE_MS, idle_ms = GAP_MS, late = "late_views" }))
    :aggregate(new_visit, add_view, merge_visits)
    :join_table("profiles", describe_visit)
    :send_to "visits"
end
