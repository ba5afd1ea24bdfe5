class Work
  include Sidekiq::Worker

  def perform(seconds)
    File.write("began", "")
    sleep seconds
    File.write("done", "")
  end
end
