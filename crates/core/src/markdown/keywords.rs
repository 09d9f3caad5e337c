//! The words of natural languages that the parser knows. They decide only what structure cannot:
//! `Task 1` and `Phase 1`, for example, differ in nothing else.

use tickoff_util::text::split_words;

/// Phrases in the form that [`normalize_words`] returns, separated by `|`.
pub struct Keywords(&'static str);

impl Keywords {
    /// Returns whether `words`, a result of [`normalize_words`], is one of the phrases.
    pub fn contains(&self, words: &str) -> bool {
        self.0.split('|').any(|phrase| phrase == words)
    }

    /// Returns whether one of the phrases that have several words is the start of `words`.
    pub fn has_prefix_of(&self, words: &str) -> bool {
        self.0.split('|').any(|phrase| phrase.contains(' ') && words.starts_with(phrase))
    }
}

/// Returns the words and numbers of `text` in lower case, without apostrophes and separated by spaces.
pub fn normalize_words(text: &str) -> String {
    let text = text.to_lowercase().replace(['\'', '’'], "");
    split_words(&text).collect::<Vec<_>>().join(" ")
}

/// Translations of the word in a `Task 3` heading.
pub const TASK: Keywords = Keywords(
    "タスク|任务|任務|작업|태스크|tarea|tarefa|tâche|aufgabe|attività|compito|taak|uppgift|opgave|oppgave|\
     tehtävä|zadanie|úkol|feladat|görev|задача|задание|завдання|nhiệm vụ|tugas|งาน|مهمة|المهمة|משימה",
);

/// Words before the number of a part of the work.
pub const PHASE: Keywords = Keywords(
    "phase|step|stage|milestone|sprint|fase|etapa|paso|passo|étape|schritt|etap|этап|фаза|шаг|\
     阶段|步骤|階段|フェーズ|ステップ|단계",
);

/// Verbs with which a task starts, and a condition does not.
pub const TASK_VERB: Keywords = Keywords(
    "add|create|implement|write|build|install|configure|set|setup|update|upgrade|fix|refactor|migrate|\
     extract|move|rename|replace|define|generate|initialize|render|show|document",
);

/// Translations of "prerequisites", "validation checklist" and "legend". The English phrases are a
/// pattern in `section_kind`.
pub const CONDITIONS: Keywords = Keywords(
    "prérequis|pré requis|prerrequisitos|prerequisitos|pre requisitos|pré requisitos|requisitos previos|\
     voraussetzungen|prerequisiti|предварительные требования|前提条件|前置条件|사전 조건|전제 조건|사전 요구사항|\
     métricas de éxito|métricas de sucesso|метрики успеха|成功指标|成功指標|성공 지표|验收清单|验收 checklist|\
     checklist de validación|checklist de verificación|checklist de validação|checklist de verificação|\
     checklist de conformidade|checklist de validation|checklist de vérification|vérification de conformité|\
     验证清单|测试验证清单|検証チェックリスト|검증 체크리스트|чек лист проверки|antes de empezar|antes de começar|\
     leyenda|legenda|légende|legende|легенда|图例|凡例|범례|상태 범례",
);

pub const CRITERIA: Keywords = Keywords(
    "acceptance criteria|success criteria|completion criteria|exit criteria|done criteria|acceptance|\
     definition of done|dod|done when|\
     验收标准|验收条件|完成标准|成功标准|驗收標準|驗收條件|受け入れ基準|受け入れ条件|受入基準|受入条件|完了条件|完了基準|成功基準|\
     완료 기준|완료 조건|성공 기준|수용 기준|인수 조건|criterios de aceptación|criterios de éxito|\
     critérios de aceitação|critérios de aceite|critérios de sucesso|critères dacceptation|\
     critères de succès|akzeptanzkriterien|abnahmekriterien|erfolgskriterien|criteri di accettazione|\
     критерии приёмки|критерии приемки|критерии готовности|критерии успеха|kryteria akceptacji",
);

/// Translations of "optional" and "future work". The English phrases are a pattern in `section_kind`.
pub const OPTIONAL: Keywords = Keywords(
    "opcional|optionnel|facultatif|opzionale|опционально|необязательно|по желанию|на будущее|可选|可選|\
     未来计划|任意|将来|今後の課題|선택 사항|향후 계획|mejoras futuras|melhorias futuras|améliorations futures|\
     未来规划|未来扩展|后续扩展|今後の拡張|将来の拡張|将来的な拡張|향후 개선|향후 개선 사항|향후 확장|trabajo futuro|\
     évolutions futures|zukünftige erweiterungen|планы на будущее",
);

/// Work that is not agreed, or that is no longer planned.
pub const REJECTED: Keywords = Keywords(
    "ideas|idea|other ideas|more ideas|maybe|maybe later|someday|someday maybe|wishlist|wish list|icebox|\
     parking lot|stretch goals|open questions|open decisions|decisions to make|\
     rejected|rejected ideas|rejected alternatives|declined|\
     wont fix|wontfix|wont do|wont have|will not fix|will not do|not doing|not planned|not now|\
     cancelled|canceled|abandoned|dropped|discarded|obsolete|superseded|skipped|deferred|postponed|\
     rollback procedure|rollback checklist|\
     ideen|verworfen|abgelehnt|idées|abandonné|ideias|descartado|rechazado|cancelado|fuera de alcance|\
     fora do escopo|идеи|отклонено|отменено|отложено|想法|已取消|暂不实现|アイデア|却下|見送り|対象外|아이디어|보류|\
     offene fragen|questions ouvertes|preguntas abiertas|questões em aberto|открытые вопросы|待确认问题|未決事項|\
     décisions à prendre|décisions à valider|offene entscheidungen|decisiones pendientes|decisões pendentes",
);

/// Translations of "manual testing". The English phrases are a pattern in `section_kind`.
pub const MANUAL: Keywords = Keywords(
    "手动测试|手动验证|人工验证|手動測試|手動テスト|手動確認|수동 테스트|pruebas manuales|testes manuais|\
     tests manuels|manuelle tests|ручное тестирование|ручная проверка",
);

/// As the header of a table column, these mean that a row with an empty cell is not done.
pub const DONE: Keywords = Keywords(
    "done|completed|complete|erledigt|hecho|completado|feito|concluído|fait|готово|выполнено|完成|完了|완료",
);

/// The subjects of tables whose statuses no task can change.
pub const NON_WORK_COLUMN: Keywords = Keywords(
    "metric|metrics|kpi|risk|risks|decision|question|assumption|dependency|prerequisite|criterion|criteria|\
     gate|principle|role|reviewer|approver|stakeholder|métrica|métrique|riesgo|risco|risque|risiko|риск|\
     метрика|指标|风险|指標|リスク|지표|리스크",
);

pub const STATUS_COLUMN: Keywords = Keywords(
    "status|state|progress|estado|statut|état|stato|статус|состояние|状态|狀態|状態|状況|ステータス|進捗|상태|trạng thái",
);

pub const OPEN_STATUS: Keywords = Keywords(
    "todo|to do|open|pending|planned|not started|not done|in progress|wip|doing|blocked|backlog|\
     offen|geplant|in arbeit|pendiente|en progreso|en curso|pendente|em andamento|a fazer|à faire|en cours|\
     da fare|не начато|в работе|запланировано|待办|未开始|待开始|待开发|未完成|进行中|進行中|未着手|未完了|대기|예정|진행 중|진행중",
);
