run lambda { |env|
  seconds = env["PATH_INFO"][1..].to_f
  File.write("began", "") if seconds > 0
  sleep seconds
  [200, { "content-length" => "4" }, ["done"]]
}
