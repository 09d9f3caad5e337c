class Tickoff < Formula
  desc "@DESCRIPTION@"
  homepage "@HOMEPAGE@"
  version "@VERSION@"
  license "MIT"

@DOWNLOADS@
  def install
    prefix.install "bin", "share"
    bash_completion.install share/"bash-completion/completions/tickoff"
  end

  test do
    assert_match "Landed 4 tasks", shell_output("#{bin}/tickoff demo #{testpath}/demo")
  end
end
