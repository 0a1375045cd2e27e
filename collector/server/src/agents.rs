//! The agents that are connected now, and the commands that go to them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpuagent_proto::{Command, Process, Reply};
use gpucollector_reports::Selector;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tonic::Streaming;

/// Turning tracing on can take CUPTI several seconds in a program with many modules.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct ControlRequest {
    pub selector: Selector,
    pub command: Command,
}

#[derive(Serialize, Deserialize)]
pub struct Outcome {
    pub process: Process,
    /// What it is capturing now, or why the command was not carried out.
    pub state: Result<String, String>,
}

#[derive(Clone)]
struct Agent {
    run: u64,
    process: Process,
    orders: mpsc::Sender<(Command, oneshot::Sender<Reply>)>,
}

#[derive(Clone, Default)]
pub struct Agents(Arc<Mutex<Vec<Agent>>>);

impl Agents {
    fn list(&self) -> std::sync::MutexGuard<'_, Vec<Agent>> {
        self.0.lock().expect("no holder panics")
    }

    pub fn count(&self) -> usize {
        self.list().len()
    }

    /// Passes commands to one agent, one at a time, until it goes.
    pub async fn attend(self, mut replies: Streaming<Reply>, commands: mpsc::Sender<Command>) {
        let Ok(Some(Reply { run, process: Some(process), .. })) = replies.message().await else {
            return;
        };
        let (orders, mut queue) = mpsc::channel(1);
        self.list().push(Agent { run, process, orders });
        loop {
            let (command, done) = tokio::select! {
                Some(order) = queue.recv() => order,
                _ = replies.message() => break,
            };
            let (Ok(()), Ok(Some(reply))) = (commands.send(command).await, replies.message().await)
            else {
                break;
            };
            let _ = done.send(reply);
        }
        drop(queue);
        self.list().retain(|agent| !agent.orders.is_closed());
    }

    pub async fn control(&self, request: &ControlRequest) -> Vec<Outcome> {
        let mut agents = self.list().clone();
        agents.retain(|agent| request.selector.has_live_process(agent.run, &agent.process));
        agents
            .into_iter()
            .map(|agent| agent.order(request.command.clone()))
            .collect::<JoinSet<_>>()
            .join_all()
            .await
    }
}

impl Agent {
    async fn order(self, command: Command) -> Outcome {
        let (done, reply) = oneshot::channel();
        let reply = timeout(PATIENCE, async {
            self.orders.send((command, done)).await.ok().and(reply.await.ok())
        });
        let state = match reply.await {
            Ok(Some(reply)) if reply.refusal.is_empty() => Ok(reply.state),
            Ok(Some(reply)) => Err(reply.refusal),
            Ok(None) => Err("it has ended".into()),
            Err(_) => Err("it has not answered, and may obey later".into()),
        };
        Outcome { process: self.process, state }
    }
}
