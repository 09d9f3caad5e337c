//! A long-running git process that serves many requests, because starting a process takes longer
//! than most requests do. It exits when tickoff does, because its standard input is then closed.

use anyhow::{Context, Result, anyhow, ensure};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::Mutex;

use super::client::Git;

pub(super) struct BatchProcess {
    git: Git,
    arguments: Vec<&'static str>,
    /// `None` during a request, so that a cancelled request leaves no unread response for the next.
    idle_process: Mutex<Option<RunningProcess>>,
}

struct RunningProcess {
    child: Child,
    pipes: Pipes,
    stderr: ChildStderr,
}

pub(super) struct Pipes {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl BatchProcess {
    /// Creates an instance whose process starts on the first request.
    pub fn new(git: &Git, arguments: &[&'static str]) -> Self {
        Self { git: git.clone(), arguments: arguments.into(), idle_process: Mutex::default() }
    }

    /// Runs `exchange` on the pipes of the process, which is started if necessary. After an error, the
    /// process exits, and its standard error is added to the message.
    pub async fn send_request<T>(
        &self,
        exchange: impl AsyncFnOnce(&mut Pipes) -> Result<T>,
    ) -> Result<T> {
        let mut idle_process = self.idle_process.lock().await;
        let running_process =
            idle_process.take_if(|process| matches!(process.child.try_wait(), Ok(None)));
        let mut process = running_process.map_or_else(|| self.spawn_process(), Ok)?;
        let mut stderr_output = Vec::new();
        let collect_stderr = async {
            _ = process.stderr.read_to_end(&mut stderr_output).await;
            std::future::pending().await
        };
        let response = tokio::select! {
            response = exchange(&mut process.pipes) => response,
            never = collect_stderr => never,
        };
        let Err(error) = response else {
            *idle_process = Some(process);
            return response;
        };
        drop(process.pipes);
        _ = process.stderr.read_to_end(&mut stderr_output).await;
        let stderr_output = format!("{error}. {}", String::from_utf8_lossy(&stderr_output));
        Err(anyhow!("git {} failed: {}", self.arguments[0], stderr_output.trim()))
    }

    fn spawn_process(&self) -> Result<RunningProcess> {
        let mut child = self.git.command(&self.arguments).spawn(true)?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((input, output), stderr) = pipes.context("git has no pipes")?;
        Ok(RunningProcess { child, pipes: Pipes { input, output: BufReader::new(output) }, stderr })
    }
}

impl Pipes {
    /// Sends `line`, and returns the first line of the response.
    pub async fn query_line(&mut self, line: &[u8]) -> Result<String> {
        self.input.write_all(&[line, b"\n"].concat()).await?;
        let mut response = String::new();
        self.output.read_line(&mut response).await?;
        ensure!(response.pop() == Some('\n'), "the process exited before it responded");
        Ok(response)
    }

    /// Reads `length` bytes, and discards the line feed that follows them.
    pub async fn read_body(&mut self, length: usize) -> Result<Vec<u8>> {
        let mut body = vec![0; length + 1];
        self.output.read_exact(&mut body).await?;
        body.pop();
        Ok(body)
    }
}
