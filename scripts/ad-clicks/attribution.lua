local TEN_MINUTES_MS = 10 * 60 * 1000

---@param event { time: integer }
---@return integer
local function time_of(event)
  return event.time
end

---@param impression { ad: string, page: string, time: integer }
---@param click { time: integer }
---@param id string
---@return table
local function attribute(impression, click, id)
  return { impression = id, ad = impression.ad, page = impression.page, after_ms = click.time - impression.time }
end

---@param graph neap.Graph
return function(graph)
  local impressions = graph:input("impressions", { timestamp = time_of })
  local clicks = graph:input("clicks", { timestamp = time_of })

  impressions:join("attribution", clicks, attribute, { before_ms = 0, after_ms = TEN_MINUTES_MS - 1 })
    :send_to "attributed"
end
