std = "lua54"
max_line_length = 120
-- Callbacks have fixed signatures, and read best with every parameter named.
unused_args = false
exclude_files = { "build*/" }

files["**/*_spec.lua"] = { std = "+busted" }
files["spec/support"] = { std = "+busted" }
files["spec/kafka/schemas"] = { std = "+busted" }
-- Stubs only declare.
files["lua/neap/meta"] = { ignore = { "241" } }
