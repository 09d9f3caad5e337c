# Usage: install_formula.rb FORMULA PREFIX
#
# Installs a formula on Linux and runs its test block. It implements only the part of Homebrew's
# formula API that packaging/tickoff.rb uses.

require "digest"
require "fileutils"
require "open3"
require "pathname"
require "tmpdir"

class Pathname
  def install(*sources)
    mkpath
    FileUtils.mv(sources, self)
  end
end

class Formula
  class << self
    attr_reader :fields

    %i[desc homepage version license url sha256].each do |name|
      define_method(name) { |value| (@fields ||= {})[name] = value }
    end

    def on_macos; end
    def on_linux = yield
    def on_arm = RUBY_PLATFORM.start_with?("aarch64") && yield
    def on_intel = RUBY_PLATFORM.start_with?("x86_64") && yield
    def test(&block) = define_method(:run_test, &block)
  end

  attr_reader :prefix, :testpath

  def initialize(prefix, testpath)
    @prefix = prefix
    @testpath = testpath
  end

  def bin = prefix/"bin"
  def share = prefix/"share"
  def bash_completion = prefix/"etc/bash_completion.d"

  def shell_output(command)
    output, status = Open3.capture2(command)
    puts output
    status.success? ? output : abort("#{command} failed: #{status}")
  end

  def assert_match(expected, text)
    abort "the output lacks #{expected.inspect}" unless text.include?(expected)
  end
end

formula_path, prefix = ARGV.map { |path| Pathname(path).expand_path }
load formula_path
archive = Tickoff.fields.fetch(:url).delete_prefix("file://")
abort "#{archive} does not match sha256" unless Digest::SHA256.file(archive) == Tickoff.fields.fetch(:sha256)
Dir.mktmpdir do |directory|
  system("tar", "-xzf", archive, "-C", directory, "--strip-components=1", exception: true)
  formula = Tickoff.new(prefix, Pathname(directory))
  Dir.chdir(directory) { formula.install }
  formula.run_test
end
