#!/bin/sh
# A stub of `claude`. As the task's agent, it changes the tree into REPLAY_TARGET, and keeps that
# work if it is sent back. As a reviewer, it gives REPLAY_VERDICT.
set -eu

cat >"$REPLAY_LOG_DIRECTORY/$TICKOFF_ROLE.$TICKOFF_ATTEMPT.prompt"
echo '{"type":"system","subtype":"init","session_id":"replay","permissionMode":"auto"}'

if [ "$TICKOFF_ROLE" = reviewer ]; then
  answer="Reviewed.\\nVERDICT: $REPLAY_VERDICT"
else
  answer="OUTCOME: done"
  if [ "$TICKOFF_ATTEMPT" = 1 ]; then
    git diff --binary HEAD "$REPLAY_TARGET" | git apply --whitespace=nowarn
    # A real agent takes longer than the base check, which therefore does not delay its landing.
    until grep -q '"chore_ended".*"base"' "$REPLAY_LOG_DIRECTORY/journal.jsonl"; do
      sleep 0.1
    done
  fi
fi
printf '{"type":"result","subtype":"success","result":"%s","total_cost_usd":0.01}\n' "$answer"
