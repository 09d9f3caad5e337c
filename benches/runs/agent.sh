#!/bin/sh
# A stub of the harness that it is installed as, for benchmarks of tickoff alone. It is cheap enough
# to run hundreds at once. The shell code in BENCH_WORK may use $output_file and set $answer.
# In other roles than a task's, BENCH_QUERY replaces it, and may use $request.
set -eu
answer="OUTCOME: done"

perform_task() {
  if [ "$TICKOFF_ROLE" != worker ]; then
    eval "${BENCH_QUERY:-}"
    return
  fi
  # 100 files in each directory, as in the template repositories.
  directory=$BENCH_OUT/part-${TICKOFF_TASK_ID%??}
  [ -d "$directory" ] || mkdir -p "$directory"
  output_file=$directory/$TICKOFF_TASK_ID.txt
  echo "$TICKOFF_TASK_ID" >"$output_file"
  eval "$BENCH_WORK"
}

if [ "${0##*/}" = acp ]; then
  while read -r request; do
    case $request in
      *'"session/prompt"'*)
        perform_task
        chunk='"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'$answer'"}'
        echo '{"jsonrpc":"2.0","method":"session/update","params":{"update":{'"$chunk"'}}}'
        result='"stopReason":"end_turn"'
        ;;
      *'"session/new"'*) result='"sessionId":"bench"' ;;
      *) result='"protocolVersion":1' ;;
    esac
    id=${request#*\"id\":}
    echo '{"jsonrpc":"2.0","id":'"${id%%[,\}]*}"',"result":{'"$result"'}}'
  done
  exit
fi

if [ "${1:-}" = --version ]; then
  echo 1.0.0
  exit
fi

read -r request || true
case ${0##*/} in
  claude | qwen)
    echo '{"type":"system","subtype":"init","session_id":"bench","permissionMode":"auto"}'
    perform_task "$@"
    printf '{"type":"result","subtype":"success","result":"%s","total_cost_usd":0.01}\n' "$answer"
    ;;
  codex)
    echo '{"type":"thread.started","thread_id":"bench"}'
    perform_task
    echo '{"type":"item.completed","item":{"type":"agent_message","text":"'"$answer"'"}}'
    echo '{"type":"turn.completed"}'
    ;;
  gemini)
    echo '{"type":"init","session_id":"bench"}'
    perform_task
    echo '{"type":"message","role":"assistant","content":"'"$answer"'"}'
    echo '{"type":"result","status":"success"}'
    ;;
  opencode)
    echo '{"type":"step_start","sessionID":"bench"}'
    perform_task
    echo '{"type":"text","part":{"text":"'"$answer"'"}}'
    echo '{"type":"step_finish","part":{"reason":"stop"}}'
    ;;
  copilot)
    perform_task
    echo '{"type":"assistant.message","data":{"content":"'"$answer"'"}}'
    echo '{"type":"result"}'
    ;;
  pi)
    echo '{"type":"session","id":"bench"}'
    perform_task
    message='"role":"assistant","stopReason":"stop","content":[{"text":"'$answer'"}]'
    echo '{"type":"message_end","message":{'"$message"'}}'
    echo '{"type":"agent_settled"}'
    ;;
  plain)
    perform_task
    echo "$answer"
    ;;
esac
