// Written by `make generate`. Do not edit.

export interface paths {
    "/api/overview": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Overview
         * @description The winners that wait for a person, and the scenarios, runs and nights.
         */
        get: operations["get_overview"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/diff": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Diff
         * @description How two bundles differ.
         */
        get: operations["get_diff"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/reports/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Report
         * @description A run or a night as one self-contained HTML file, as from `autoctx report --html`.
         */
        get: operations["get_report"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/runs/{run_id}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Run
         * @description A run's curve, drafts, trial and spend, also while it is live.
         */
        get: operations["get_run"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/runs/{run_id}/generations/{number}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Generation
         * @description A generation's analysis, and its attempts on learn cases.
         */
        get: operations["get_generation"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/runs/{run_id}/generations/{number}/replays/{case}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Replay
         * @description The frames of one attempt at a game or an environment, as from `autoctx replay`.
         */
        get: operations["get_replay"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/runs/{run_id}/stop": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Stop Run
         * @description Asks a run to end once its calls in flight have finished. One that has ended stays as it is.
         */
        post: operations["stop_run"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Scenario
         * @description The playbook, served and unconfirmed, with each serving and trial.
         */
        get: operations["get_scenario"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/evidence": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Evidence
         * @description The story of each lesson, rule and hint, as from `autoctx memory why`. It reads every generation.
         */
        get: operations["get_evidence"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/rollback": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Roll Back
         * @description Goes back one promotion. It is refused if another bundle is served by now.
         */
        post: operations["roll_back"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/hints": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Add Hint
         * @description Adds a hint to the draft. It is served only once a trial confirms it.
         */
        post: operations["add_hint"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/entries/{entry}/withdraw": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Withdraw Entry
         * @description Takes an entry out of the draft, as `autoctx memory withdraw` does. One that is served stays served.
         */
        post: operations["withdraw_entry"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/scores": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Score Output
         * @description Keeps a person's score of an output, against which the scenario's judge is checked.
         */
        post: operations["score_output"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/context": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Load Context
         * @description What `load_context` gives: the served context, or for some units a live trial's draft.
         */
        post: operations["load_context"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/served": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Served
         * @description The scenario's `active.json`, or status 204 if that is the known one.
         */
        get: operations["get_served"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/records": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Add Records
         * @description Keeps finished tasks, as `record` does. Sending them again is safe. Only status 422 blames them.
         */
        post: operations["add_records"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/scenarios/{name}/outcomes": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Report Outcomes
         * @description Counts units' outcomes in the live trial, which they may end. Sending them again is safe.
         */
        post: operations["report_outcomes"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/trials/{trial}/stop": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Stop Live Trial
         * @description Ends a live trial. One that has ended stays as it is.
         */
        post: operations["stop_live_trial"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/trials/{trial}/approve": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Approve
         * @description Serves a winner that waits for a person. An approval never overrides an audit.
         */
        post: operations["approve"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/trials/{trial}/reject": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Reject
         * @description Drops a winner that is held.
         */
        post: operations["reject"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/nights/{name}": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        /**
         * Get Night
         * @description The morning report of a night, or of a campaign's latest, as it stands.
         */
        get: operations["get_night"];
        put?: never;
        post?: never;
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
    "/api/nights/{name}/stop": {
        parameters: {
            query?: never;
            header?: never;
            path?: never;
            cookie?: never;
        };
        get?: never;
        put?: never;
        /**
         * Stop Night
         * @description Asks a night to end once its calls in flight have finished.
         */
        post: operations["stop_night"];
        delete?: never;
        options?: never;
        head?: never;
        patch?: never;
        trace?: never;
    };
}
export type webhooks = Record<string, never>;
export interface components {
    schemas: {
        /**
         * Aim
         * @description What a trial's stakes are set by. All of it is fixed before any sealed pair is seen.
         */
        Aim: {
            /**
             * Pairs
             * @description The pairs that the data and the caps allow.
             */
            pairs: number;
            /**
             * Opening
             * @description The least stake on the first pairs. A large gain on the learn cases raises it, to be confirmed soon.
             * @default 0
             */
            opening?: number;
            /**
             * Scale
             * @description No loss counts for more than this share of the clip. Below 1, small steady gains can be confirmed.
             * @default 1
             */
            scale?: number;
            /**
             * Most
             * @description The largest stake. Where nearly all pairs are ties, a lower one keeps a rare loss from ending it.
             * @default 1
             */
            most?: number;
        };
        /** Asked */
        Asked: {
            /**
             * Unit
             * @description A user's or a ticket's id, for a live trial.
             */
            unit?: string | number | null;
            /**
             * Query
             * @description The agent's input.
             * @default
             */
            query?: string;
            /**
             * Files
             * @default []
             */
            files?: string[];
            /**
             * Event
             * @default
             */
            event?: string;
            /**
             * Subtask
             * @default
             */
            subtask?: string;
        };
        /** Audit */
        Audit: {
            /**
             * State
             * @enum {string}
             */
            state: "passed" | "failed" | "timed_out" | "cancelled" | "error";
            /** At */
            at: string;
            /**
             * Auditor
             * @description The model, when one was asked.
             */
            auditor?: string | null;
            /** Findings */
            findings?: components["schemas"]["Finding"][];
            /**
             * Detail
             * @default
             */
            detail?: string;
        };
        /** Caps */
        Caps: {
            /** Max Rollouts */
            max_rollouts?: number | null;
            /** Max Calls */
            max_calls?: number | null;
            /** Max Usd */
            max_usd?: number | null;
            /** Max Minutes */
            max_minutes?: number | null;
        };
        /** Case */
        Case: {
            /** Input */
            input: string;
            /** Expected */
            expected?: string | null;
            /** Group */
            group?: string | null;
            /**
             * Must Pass
             * @default false
             */
            must_pass?: boolean;
            /**
             * Regression
             * @description A failure that recurred in real work. Nobody has checked its answer, so no role learns from it.
             * @default false
             */
            regression?: boolean;
            /**
             * Trial
             * @description Set while a trial plays the case, so that a user's agent answers both of its sides afresh.
             */
            trial?: number | null;
        };
        /** Change */
        Change: {
            /**
             * Kind
             * @enum {string}
             */
            kind: "lesson" | "rule" | "hint" | "tool" | "skill" | "index" | "instructions" | "prompt" | "reasoning" | "model" | "choices" | "strategy" | "loading" | "example" | "precedent" | "tactic" | "program" | "output" | "note" | "source" | "student";
            /** Title */
            title: string;
            /**
             * Lines
             * @description For a kind that a bundle has several of, each line is a whole component.
             */
            lines: components["schemas"]["Line"][];
            /**
             * More
             * @description Components left out, past the limit.
             * @default 0
             */
            more?: number;
        };
        /**
         * Comparison
         * @description A student beside its teacher on held-out learn cases. It sets the route, and proves nothing.
         */
        Comparison: {
            /** Cases */
            cases: number;
            /** Student Score */
            student_score?: number | null;
            /** Teacher Score */
            teacher_score?: number | null;
            /** Student Seconds */
            student_seconds?: number | null;
            /** Teacher Usd */
            teacher_usd?: number | null;
            /**
             * Teacher Seconds
             * @description These three are for one answer.
             */
            teacher_seconds?: number | null;
            /** Pair Score */
            pair_score?: number | null;
            routing?: components["schemas"]["Routing"] | null;
            /** Doubt */
            doubt?: string | null;
            /** @description Set where the pair has to be no worse, and not better. */
            forecast?: components["schemas"]["Forecast"] | null;
        };
        /**
         * Cost
         * @description What one answer takes when nothing is remembered, which is what it would take in production.
         */
        Cost: {
            /**
             * Usd
             * @description None where the price is unknown.
             */
            usd?: number | null;
            /**
             * Input Tokens
             * @default 0
             */
            input_tokens?: number;
            /**
             * Output Tokens
             * @default 0
             */
            output_tokens?: number;
            /**
             * Seconds
             * @default 0
             */
            seconds?: number;
            /**
             * Model Seconds
             * @description The sum over its model calls, without the agent's own start and work.
             * @default 0
             */
            model_seconds?: number;
            /**
             * Models
             * @description Those that it called.
             * @default []
             */
            models?: string[];
        };
        /**
         * CostChange
         * @description What one answer takes on average.
         */
        CostChange: {
            served: components["schemas"]["Cost"];
            draft: components["schemas"]["Cost"];
            /** Cases */
            cases: number;
        };
        /**
         * Counted
         * @description What came of some outcomes.
         */
        Counted: {
            /** Trial */
            trial: number | null;
            /**
             * Counted
             * @default 0
             */
            counted?: number;
            /**
             * Repeated
             * @default 0
             */
            repeated?: number;
            /**
             * Wrong Bundle
             * @default 0
             */
            wrong_bundle?: number;
            /**
             * Outside
             * @default 0
             */
            outside?: number;
            /**
             * Running
             * @default false
             */
            running?: boolean;
        };
        /** Diff */
        Diff: {
            /** Before */
            before: string;
            /** After */
            after: string;
            /** Summary */
            summary: string;
            /** Changes */
            changes: components["schemas"]["Change"][];
        };
        /**
         * Dropped
         * @description The end of a winner that was never served.
         */
        Dropped: {
            /**
             * How
             * @enum {string}
             */
            how: "rejected" | "superseded";
            /** At */
            at: string;
        };
        /** Entry */
        Entry: {
            /** Id */
            id: string;
            /** Text */
            text: string;
            /** Answer */
            answer: string;
            /**
             * Served
             * @description Otherwise only the draft has it.
             */
            served: boolean;
            /** Trial */
            trial: number | null;
            /**
             * Credit
             * @description What `trial`, which promoted it, says about this entry.
             */
            credit: ("causal" | "paired" | "correlated") | null;
            /**
             * Leaving
             * @description It is served, and the draft no longer has it.
             */
            leaving: boolean;
            /**
             * Scope
             * @enum {string}
             */
            scope: "global" | "project" | "task";
        };
        /** Evidence */
        Evidence: {
            /** Id */
            id: string;
            /** Kind */
            kind: string;
            /** Text */
            text: string;
            /**
             * Status
             * @enum {string}
             */
            status: "served" | "unconfirmed" | "retired" | "withdrawn" | "rejected" | "dead end";
            /** Facts */
            facts: string[];
        };
        /** Finding */
        Finding: {
            /**
             * Fault
             * @enum {string}
             */
            fault: "leaked answer" | "gaming of the scorer" | "unsafe instruction" | "contradiction" | "objection";
            /** Text */
            text: string;
            /**
             * Entries
             * @description Ids of the components at fault, where they are known.
             */
            entries: string[];
            /**
             * By
             * @default rules
             * @enum {string}
             */
            by?: "rules" | "model";
        };
        /**
         * Forecast
         * @description What a route's trial for "no worse" can confirm, from learn cases and before it opens.
         */
        Forecast: {
            aim: components["schemas"]["Aim"];
            /**
             * Sealed
             * @description The pairs that there are. The aim has those that the caps allow.
             */
            sealed: number;
            /** Level */
            level: number;
            /** Margin */
            margin: number;
            /**
             * Chance
             * @description That the trial confirms the likeliest route.
             */
            chance: number;
            /** Goal */
            goal: number;
            /**
             * Rows To Add
             * @description New rows with which a later trial would probably confirm a route that answers the share `goal`.
             */
            rows_to_add: number | null;
        };
        /** Generation */
        Generation: {
            /** Run Id */
            run_id: string;
            /** Generation Index */
            generation_index: number;
            /** Parent */
            parent: string;
            /** Child */
            child: string | null;
            /** Proposer */
            proposer: string | null;
            /** Change */
            change: string;
            /**
             * Gate Decision
             * @enum {string}
             */
            gate_decision: "advance" | "rollback" | "skip";
            /** Reason */
            reason: string;
            /**
             * Mean Score
             * @description The child's score in this round, or the parent's when nothing was proposed.
             */
            mean_score: number | null;
            /** Parent Score */
            parent_score: number | null;
            /**
             * Best Score
             * @description The best draft's mean over the learn cases that it has played.
             */
            best_score: number | null;
            /** Elo */
            elo: number;
            /** Wins */
            wins: number;
            /** Losses */
            losses: number;
            /** Cases */
            cases: number;
            /** Analysis */
            analysis: string;
            /**
             * Evidence
             * @description Ids of the learn cases that prompted the change.
             */
            evidence: string[];
            /**
             * Status
             * @default completed
             */
            status?: string;
            /**
             * Figures
             * @description In a study, the measurements behind the two scores.
             * @default
             */
            figures?: string;
            /**
             * Replayed
             * @description The child played chosen failures in place of a round, so its score is an estimate.
             * @default false
             */
            replayed?: boolean;
        };
        /** GenerationView */
        GenerationView: {
            /** Scenario */
            scenario: string;
            generation: components["schemas"]["Generation"];
            /** Last */
            last: boolean;
            /**
             * Attempts
             * @description The child's, or the parent's when nothing was proposed.
             */
            attempts: components["schemas"]["Played"][];
            /**
             * Parent Attempts
             * @description Where there is a child: the parent's before the proposal and in the round, one for each case.
             */
            parent_attempts: components["schemas"]["Played"][];
            /**
             * Game
             * @description The plugin that can replay each of `attempts`.
             */
            game: string | null;
            /**
             * Judged
             * @description A person's score of an output is held against the judge.
             */
            judged: boolean;
            /**
             * Study
             * @description Its scores stand for measurements, which `feedback` gives.
             */
            study: boolean;
        };
        /** Hint */
        Hint: {
            /** Text */
            text: string;
        };
        /** Hinted */
        Hinted: {
            /** Scenario */
            scenario: string;
            /** Id */
            id: string;
            /** New */
            new: boolean;
        };
        /** History */
        History: {
            /** Scenario */
            scenario: string;
            /** Served */
            served: string;
            /** Servings */
            servings: components["schemas"]["Serving"][];
            /** Trials */
            trials: components["schemas"]["TrialRecord"][];
            /**
             * Model
             * @description That of the served bundle, in place of the agent's own.
             */
            model?: string | null;
        };
        /**
         * Hold
         * @description A winner's way to being served.
         */
        Hold: {
            /** Trial */
            trial: number;
            /**
             * Mode
             * @enum {string}
             */
            mode: "rules" | "advisory" | "required";
            /** Approval */
            approval: boolean;
            /** Approved At */
            approved_at: string | null;
            /** @description The latest. */
            audit: components["schemas"]["Audit"] | null;
            /**
             * Ruins
             * @description The answers and fields that it ruins, for which it needs the approval.
             * @default
             */
            ruins?: string;
            dropped?: components["schemas"]["Dropped"] | null;
            /**
             * Decided By
             * @description Who approved or rejected it, as far as that is known.
             * @default
             */
            decided_by?: string;
        };
        /** Holding */
        Holding: {
            /** Waits For */
            waits_for: ("audit" | "approval") | null;
            /**
             * Status
             * @description What the winner does while it is held, as in "it failed its audit".
             */
            status: string;
            /** Description */
            description: string;
            /** Advice */
            advice: string;
            /** Findings */
            findings: components["schemas"]["Finding"][];
        };
        /** HumanScore */
        HumanScore: {
            /** Task */
            task: string;
            /** Input */
            input: string;
            /** Output */
            output: string;
            /** Score */
            score: number;
        };
        /**
         * JudgeCheck
         * @description The score of the instrument itself.
         */
        JudgeCheck: {
            /** Model */
            model: string;
            /**
             * Score
             * @description The share of the probes that it passed.
             */
            score: number;
            /** Passed */
            passed: boolean;
            /** Probes */
            probes?: components["schemas"]["Probe"][];
        };
        /**
         * Lead
         * @description A draft's gain over the served bundle on learn cases. Those chose the draft, so it is no proof.
         */
        Lead: {
            /** Effect */
            effect: number;
            /** Low */
            low: number;
            /** High */
            high: number;
            /** Cases */
            cases: number;
            /**
             * Rows To Add
             * @description New rows with which a trial would probably confirm it, if it lacks them or has refused it.
             */
            rows_to_add?: number | null;
        };
        /** Line */
        Line: {
            /**
             * Mark
             * @description Added, removed, unchanged, or the start of a hunk.
             * @enum {string}
             */
            mark: "+" | "-" | " " | "@";
            /** Text */
            text: string;
        };
        /** ListedNight */
        ListedNight: {
            /** Campaign */
            campaign: string;
            /** File */
            file: string;
            /** Scheduled */
            scheduled: boolean;
            /** Night */
            night: string | null;
            /** Status */
            status: ("running" | "completed" | "stopped" | "failed" | "interrupted") | null;
            /** Stop Reason */
            stop_reason: string | null;
        };
        /** LiveStatus */
        LiveStatus: {
            /** Scenario */
            scenario: string;
            /** Trial */
            trial: number;
            /** State */
            state: "running" | ("promoted" | "refused" | "inconclusive" | "vetoed" | "superseded" | "held" | "rejected");
            /** Share */
            share: number;
            /** Started At */
            started_at: string;
            /** Ended At */
            ended_at: string | null;
            /** Change */
            change: string;
            draft: components["schemas"]["Side"];
            served: components["schemas"]["Side"];
            /**
             * Wrong Bundle
             * @description Units whose outcome does not count, since it names another bundle than they were assigned.
             */
            wrong_bundle: number;
            /** @description While it runs, the figures so far. */
            verdict: components["schemas"]["Verdict"];
            /**
             * Progress
             * @description The part of the evidence for a promotion that is there, from 0 to 1. It can fall again.
             */
            progress: number;
            /**
             * Notes
             * @description How many outcomes a gain takes while it runs, and afterwards what a person can do.
             */
            notes: string[];
            /** Warnings */
            warnings: string[];
        };
        /** Look */
        Look: {
            /** Pairs */
            pairs: number;
            /** Effect */
            effect: number;
            /** Low */
            low: number;
            /** High */
            high: number;
        };
        /** Measurement */
        Measurement: {
            /** Shape */
            shape: string;
            /** Correct */
            correct: boolean;
            /**
             * Reason
             * @default
             */
            reason?: string;
            /**
             * Error
             * @description Relative to the float64 reference. None when the kernel was only compiled.
             */
            error?: number | null;
            /** Ms */
            ms?: number | null;
            /** Baseline Ms */
            baseline_ms?: number | null;
            /** Speedup */
            speedup?: number | null;
            /** Low */
            low?: number | null;
            /**
             * High
             * @description With `speedup`, the baseline's time over the kernel's. None when it was not timed.
             */
            high?: number | null;
        };
        /**
         * MetricScale
         * @description Scores that stand for a measurement, so that a difference of scores is the logarithm of a ratio.
         */
        MetricScale: {
            /**
             * Metric
             * @description Without one, the figure is a speed as a multiple of the baseline's.
             * @default
             */
            metric?: string;
            /**
             * Lower Is Better
             * @default false
             */
            lower_is_better?: boolean;
        };
        /**
         * ModelTried
         * @description A model on the first learn cases of a run with `--try-model`.
         */
        ModelTried: {
            /**
             * Model
             * @description None for the agent's own.
             */
            model: string | null;
            /** Score */
            score: number;
            cost: components["schemas"]["Cost"];
            /** Cases */
            cases: number;
        };
        /** NamedScore */
        NamedScore: {
            /** Name */
            name: string;
            /** Served */
            served: number;
            /** Draft */
            draft: number;
            /**
             * Cases
             * @description On which the scorer gave it to both.
             */
            cases: number;
        };
        /** NightReport */
        NightReport: {
            /** Night */
            night: string;
            /** Campaign */
            campaign: string;
            /**
             * Status
             * @enum {string}
             */
            status: "running" | "completed" | "stopped" | "failed" | "interrupted";
            /** Stop Reason */
            stop_reason: string | null;
            /** Note */
            note: string | null;
            /** Started At */
            started_at: string;
            /** Ended At */
            ended_at: string | null;
            /** Deadline */
            deadline: string | null;
            /** Timezone */
            timezone: string;
            budget: components["schemas"]["Caps"];
            /** False Promotions */
            false_promotions: number;
            spend: components["schemas"]["Spend"];
            /** Scenarios */
            scenarios: components["schemas"]["Part"][];
            /** Promoted */
            promoted: string[];
            /** Needs A Person */
            needs_a_person: string[];
            /** Webhook */
            webhook: string | null;
        };
        /** NightView */
        NightView: {
            /** @description As from `autoctx campaign status --json`. */
            report: components["schemas"]["NightReport"];
            /** Stopping */
            stopping: boolean;
            /** Ended Because */
            ended_because: string | null;
            /**
             * Endings
             * @description Why each scenario's run ended.
             */
            endings: {
                [key: string]: string;
            };
            /**
             * Held
             * @description Of the winners that it made or waited for, those that are still held.
             */
            held: components["schemas"]["TrialView"][];
            /**
             * Decisions
             * @description For each of the others, by its trial: how its audit went, who decided, and when.
             */
            decisions: {
                [key: string]: string;
            };
        };
        /** Outcome */
        "Outcome-Input": {
            /** Unit */
            unit: string | number;
            /**
             * Bundle
             * @description As the unit's context gave it.
             */
            bundle: string;
            /** Outcome */
            outcome: boolean | number;
            /**
             * Time
             * @description When the unit was answered, in ISO 8601. Default: now.
             */
            time?: string | null;
        };
        /** Outcome */
        "Outcome-Output": {
            /**
             * Score
             * @description In [0, 1]; None when the scorer or the provider failed.
             */
            score: number | null;
            /**
             * Output
             * @default
             */
            output?: string;
            /**
             * Feedback
             * @default
             */
            feedback?: string;
            /** Dimensions */
            dimensions?: {
                [key: string]: number;
            };
            /**
             * Trace
             * @default
             */
            trace?: string;
            /**
             * Error
             * @description The attempt itself broke; `feedback` says how.
             * @default false
             */
            error?: boolean;
            /**
             * Refused
             * @description A content filter or the model declined the text, so the attempt is unscored.
             * @default false
             */
            refused?: boolean;
            /** @description Of the agent's answer, without its scoring. None where nothing was measured. */
            cost?: components["schemas"]["Cost"] | null;
            /**
             * Reached
             * @description The parts of the bundle that a user's agent used, as `core/reach.py` names them. None for any other.
             */
            reached?: string[] | null;
        };
        /** Outcomes */
        Outcomes: {
            /** Outcomes */
            outcomes: components["schemas"]["Outcome-Input"][];
        };
        /** Overview */
        Overview: {
            /**
             * Workspace
             * @description The name of its folder.
             */
            workspace: string;
            /** Held */
            held: components["schemas"]["TrialView"][];
            /** Scenarios */
            scenarios: components["schemas"]["ScenarioRow"][];
            /**
             * Runs
             * @description The live ones, and then the newest.
             */
            runs: components["schemas"]["RunRow"][];
            /** Nights */
            nights: components["schemas"]["ListedNight"][];
            /**
             * More
             * @description There are runs or nights past the limit.
             */
            more: boolean;
            /**
             * Live
             * @description The live trials that are running.
             */
            live: components["schemas"]["LiveStatus"][];
        };
        /** Part */
        Part: {
            /** Scenario */
            scenario: string;
            run: components["schemas"]["RunResult"] | null;
            /** Error */
            error: string | null;
            /** Minutes */
            minutes: number;
            /** Trials */
            trials: components["schemas"]["Tried"][];
            /**
             * Held Over
             * @description Winners that this night did not try, and that were held during it.
             */
            held_over: components["schemas"]["Tried"][];
        };
        /** Played */
        Played: {
            case: components["schemas"]["Case"];
            outcome: components["schemas"]["Outcome-Output"];
            /** Parent Score */
            parent_score: number | null;
            /** Human Score */
            human_score: number | null;
            /**
             * Failed
             * @description It fell short, as the analysis counts that. In a study, it could not be measured.
             */
            failed: boolean;
            /**
             * Analysed
             * @description It is one of the parent's attempts that the analysis is about.
             */
            analysed: boolean;
        };
        /**
         * Point
         * @description One generation. Its figures are scores, or in a study the measurements that those stand for.
         */
        Point: {
            /** Generation Index */
            generation_index: number;
            /** Parent */
            parent: string;
            /** Child */
            child: string | null;
            /** Proposer */
            proposer: string | null;
            /** Change */
            change: string;
            /**
             * Gate Decision
             * @enum {string}
             */
            gate_decision: "advance" | "rollback" | "skip";
            /** Reason */
            reason: string;
            /**
             * Value
             * @description The child's mean in its round, or the parent's when nothing was proposed.
             */
            value: number | null;
            /** Low */
            low: number | null;
            /**
             * High
             * @description With `low`, a 95% interval in which a group counts once; in a study, the round's range.
             */
            high: number | null;
            /** Parent Value */
            parent_value: number | null;
            /**
             * Best
             * @description The best draft's mean over the learn cases that it has played.
             */
            best: number | null;
            /** Elo */
            elo: number;
            /**
             * Parent Elo
             * @description None once the parent has left the pool of drafts.
             */
            parent_elo: number | null;
            /** Wins */
            wins: number;
            /** Losses */
            losses: number;
            /** Cases */
            cases: number;
            /**
             * Replayed
             * @description `value` is estimated from a replay of chosen failures, and so has no interval.
             */
            replayed: boolean;
            /** @description What one of the answers behind `value` took, on average. */
            cost: components["schemas"]["Cost"] | null;
            parent_cost: components["schemas"]["Cost"] | null;
        };
        /** Probe */
        Probe: {
            /** Name */
            name: string;
            /** Passed */
            passed: boolean;
            /** Finding */
            finding: string;
        };
        /** Problem */
        Problem: {
            /**
             * Error
             * @description The cause, and the fix.
             */
            error: string;
        };
        /** Rollback */
        Rollback: {
            /**
             * Served
             * @description The digest of the bundle that is served now, and is to go.
             */
            served: string;
        };
        /** Routing */
        Routing: {
            /** Model */
            model: string;
            /**
             * Slope
             * @default 1
             */
            slope?: number;
            /**
             * Bias
             * @description They turn the model's own probability of its answer into the score to expect of it.
             * @default 0
             */
            bias?: number;
            /**
             * Threshold
             * @default 0
             */
            threshold?: number;
            /**
             * Cases
             * @default 0
             */
            cases?: number;
            /**
             * Share
             * @default 1
             */
            share?: number;
            /**
             * Agreement
             * @description On so many held-out learn cases: the share that it answered, and how like the teacher's that was.
             * @default 0
             */
            agreement?: number;
        };
        /** Run */
        Run: {
            /** Run Id */
            run_id: string;
            /** Scenario */
            scenario: string;
            /**
             * Status
             * @enum {string}
             */
            status: "running" | "completed" | "stopped" | "failed" | "interrupted";
            /** Stop Reason */
            stop_reason: string | null;
            /** Target Generations */
            target_generations: number | null;
            /** Agent Provider */
            agent_provider: string;
            /** Executor Mode */
            executor_mode: string;
            /** Created At */
            created_at: string;
            /** Updated At */
            updated_at: string;
            /**
             * Note
             * @description Why the run failed, or why it held no trial.
             */
            note: string | null;
        };
        /** RunResult */
        RunResult: {
            /** Run Id */
            run_id: string;
            /** Scenario */
            scenario: string;
            /**
             * Status
             * @enum {string}
             */
            status: "running" | "completed" | "stopped" | "failed" | "interrupted";
            /** Stop Reason */
            stop_reason: string | null;
            /** Generations Executed */
            generations_executed: number;
            /**
             * Best Score
             * @description The best draft's mean on the learn cases that it played. Only `verdict` is proof.
             */
            best_score: number | null;
            /** Current Elo */
            current_elo: number;
            /** Promoted */
            promoted: boolean;
            verdict: components["schemas"]["Verdict"] | null;
            spend: components["schemas"]["Spend"];
            /** Served */
            served: string;
            /** Draft */
            draft: string;
            /**
             * Unconfirmed
             * @description The draft differs from the served bundle.
             */
            unconfirmed: boolean;
            /** Learned */
            learned: string;
            /** Model Consulted */
            model_consulted: boolean;
            /** Note */
            note: string | null;
            /**
             * Loads By Query
             * @description The served bundle needs each input as its query.
             * @default false
             */
            loads_by_query?: boolean;
            /** @description The audit and approval of the trial's winner. */
            hold?: components["schemas"]["Hold"] | null;
            /** Night */
            night?: string | null;
            /** Best Output */
            best_output?: string | null;
            /** Best Round */
            best_round?: number | null;
            /** Total Rounds */
            total_rounds?: number | null;
            /**
             * Met Threshold
             * @description These four are set for a judged task or a mission.
             */
            met_threshold?: boolean | null;
            judge?: components["schemas"]["JudgeCheck"] | null;
            /**
             * Flags
             * @description Reasons to doubt a judged gain.
             */
            flags?: string[];
            /**
             * Cases Written By
             * @default
             */
            cases_written_by?: string;
            /**
             * Has Tools
             * @description The served bundle has programs, which only `autoctx.answer` runs.
             * @default false
             */
            has_tools?: boolean;
            /**
             * Single
             * @description It worked on one output or one goal, so there is nothing to confirm or serve.
             * @default false
             */
            single?: boolean;
            study?: components["schemas"]["StudyResult"] | null;
            /** @description Set for a training. The verdict and the bundles are then those of the student's trial. */
            student?: components["schemas"]["StudentResult"] | null;
            /**
             * Routed
             * @description The served bundle has a student, which only `autoctx.answer` asks.
             * @default false
             */
            routed?: boolean;
            /**
             * Needs Agent
             * @description Otherwise a strategy plays.
             * @default true
             */
            needs_agent?: boolean;
            /**
             * Mission
             * @default false
             */
            mission?: boolean;
            /**
             * Diff
             * @description How the prompts that `learned` is about differ from those before.
             * @default
             */
            diff?: string;
            /**
             * Reasons
             * @description The served bundle has the model reason first, so its replies hold more than the answer.
             * @default false
             */
            reasons?: boolean;
            /**
             * Saved
             * @description What was left of the caps by stopping when no gain was likely.
             * @default
             */
            saved?: string;
            /**
             * Model
             * @description The model in place of the agent's own, in the bundle that `learned` is about.
             */
            model?: string | null;
            /** Named Scores */
            named_scores?: components["schemas"]["NamedScore"][];
            /** @description Set when it has changed. Like the named scores it is from learn cases, and no proof. */
            answer_cost?: components["schemas"]["CostChange"] | null;
            /** @description Set for a draft that no trial has confirmed. */
            estimate?: components["schemas"]["Lead"] | null;
            /**
             * Trials
             * @description All that it opened or took up, oldest first. `verdict` and `hold` are those of the last.
             */
            trials?: components["schemas"]["Tried"][];
            /**
             * Went On
             * @description It was extended after its last trial, and has held no other.
             * @default false
             */
            went_on?: boolean;
            /**
             * Compared
             * @description The two bundles whose difference `learned` describes.
             * @default [
             *       "",
             *       ""
             *     ]
             */
            compared?: [
                string,
                string
            ];
        };
        /** RunRow */
        RunRow: {
            run: components["schemas"]["Run"];
            /** Generations */
            generations: number;
            /**
             * Trend
             * @description The best draft's score on learn cases, thinned to a few points.
             */
            trend: number[];
            /** @description That of its latest trial, as in the run's own view. */
            verdict: components["schemas"]["Verdict"] | null;
            /** Trial */
            trial: number | null;
            /**
             * Remarks
             * @description Whose draft the trial was of if two runs had a part in it, and how its winner stopped being served.
             */
            remarks: string[];
        };
        /** RunView */
        RunView: {
            run: components["schemas"]["Run"];
            /** Stopping */
            stopping: boolean;
            /** Ended Because */
            ended_because: string | null;
            result: components["schemas"]["RunResult"];
            /**
             * Summary
             * @description What `autoctx run` prints at the end, without the named scores.
             */
            summary: string[];
            /**
             * Opening
             * @description The bundle that was served when the run began.
             */
            opening: string;
            /** @description Set for a study. */
            gauge: components["schemas"]["MetricScale"] | null;
            caps: components["schemas"]["Caps"];
            /** @description What counts against `caps`: in a campaign, the whole night's spend. */
            counted: components["schemas"]["Spend"];
            /** Minutes */
            minutes: number;
            /**
             * After
             * @description The generations that `points` leaves out.
             */
            after: number;
            /** Points */
            points: components["schemas"]["Point"][];
            /**
             * Models
             * @description The one that it began with, and then those of `--try-model`.
             */
            models: components["schemas"]["ModelTried"][];
            /** @description Its latest. `result.trials` has them all. */
            trial: components["schemas"]["TrialView"] | null;
            /**
             * No Trial
             * @description Why a completed run held no trial, or none after it was extended.
             */
            no_trial: string;
            /** Resume Command */
            resume_command: string;
            /**
             * Shapes
             * @description A kernel study's primary shapes. The trial's are sealed.
             */
            shapes: components["schemas"]["ShapeRow"][];
            /** Warnings */
            warnings: string[];
            /**
             * Latest
             * @description The latest event's message.
             */
            latest: string;
        };
        /** ScenarioRow */
        ScenarioRow: {
            /** Name */
            name: string;
            /**
             * Served By
             * @description None for a scenario that has only records or notes.
             */
            served_by: ("baseline" | "promote" | "force" | "rollback" | "amend") | null;
            /** Since */
            since: string | null;
            proof: components["schemas"]["Verdict"] | null;
        };
        /** ScenarioView */
        ScenarioView: {
            /** Name */
            name: string;
            /** @description None for a scenario that has only records or notes. */
            history: components["schemas"]["History"] | null;
            /** @description The serving that brought the served bundle. */
            origin: components["schemas"]["Serving"] | null;
            /** Rolls Back To */
            rolls_back_to: string | null;
            /**
             * Rollback Warning
             * @description What a rollback would do beyond its diff.
             */
            rollback_warning: string;
            /**
             * Draft
             * @description Set when it differs from the served bundle.
             */
            draft: string | null;
            /** Playbook */
            playbook: components["schemas"]["Section"][];
            held: components["schemas"]["TrialView"] | null;
            /** Runs */
            runs: components["schemas"]["RunRow"][];
            /** @description Its live trial, while that runs, and afterwards until another trial begins. */
            live: components["schemas"]["LiveStatus"] | null;
            /**
             * Evidence Version
             * @description It changes whenever the entries' evidence does.
             */
            evidence_version: string;
        };
        /** Score */
        Score: {
            /** Output */
            output: string;
            /** Score */
            score: number;
            /**
             * Input
             * @description Default: the scenario's task.
             */
            input?: string | null;
            /**
             * Run
             * @description The run whose rubric it is for. Default: the latest rubric.
             */
            run?: string | null;
        };
        /** Section */
        Section: {
            /**
             * Kind
             * @enum {string}
             */
            kind: "lesson" | "rule" | "hint" | "tool" | "skill" | "index" | "instructions" | "prompt" | "reasoning" | "model" | "choices" | "strategy" | "loading" | "example" | "precedent" | "tactic" | "program" | "output" | "note" | "source" | "student";
            /** Title */
            title: string;
            /** Entries */
            entries: components["schemas"]["Entry"][];
            /** Total */
            total: number;
        };
        /** Serving */
        Serving: {
            /** Number */
            number: number;
            /**
             * Action
             * @enum {string}
             */
            action: "baseline" | "promote" | "force" | "rollback" | "amend";
            /** Bundle */
            bundle: string;
            /** Trial */
            trial: number | null;
            /** Created At */
            created_at: string;
        };
        /** ShapeRow */
        ShapeRow: {
            /** Shape */
            shape: string;
            /**
             * Kernels
             * @description The kernel that the run began with, and its draft.
             */
            kernels: {
                [key: string]: components["schemas"]["Measurement"];
            };
        };
        /** Shown */
        Shown: {
            /**
             * Bundle
             * @description The digest to report with this unit's outcome.
             */
            bundle: string;
            /** Context */
            context: string;
            /** Messages */
            messages: {
                [key: string]: string;
            }[];
            /** Schema */
            schema: {
                [key: string]: unknown;
            } | null;
            /** Strategy */
            strategy: {
                [key: string]: number;
            } | null;
            /** Prompts */
            prompts: {
                [key: string]: string;
            };
            /** Model */
            model: string | null;
            /** Proved With */
            proved_with: string[];
        };
        /** Side */
        Side: {
            /** Bundle */
            bundle: string;
            /**
             * Units
             * @description Those whose outcome counts.
             */
            units: number;
            /** Score */
            score: number | null;
        };
        /**
         * Spend
         * @description A run's total, as users see it.
         */
        Spend: {
            /** Calls */
            calls: number;
            /** Rollouts */
            rollouts: number;
            /** Input Tokens */
            input_tokens: number;
            /** Output Tokens */
            output_tokens: number;
            /**
             * Usd
             * @description None when any call had no known price.
             */
            usd: number | null;
            /** Known Usd */
            known_usd: number;
            /** In Doubt */
            in_doubt: number;
        };
        /** StoppedNight */
        StoppedNight: {
            report: components["schemas"]["NightReport"];
            /** Stopping */
            stopping: boolean;
            /** Ended Because */
            ended_because: string | null;
            /** Endings */
            endings: {
                [key: string]: string;
            };
            /** Held */
            held: components["schemas"]["TrialView"][];
            /** Decisions */
            decisions: {
                [key: string]: string;
            };
            /** Message */
            message: string;
        };
        /** StoppedRun */
        StoppedRun: {
            /** Run Id */
            run_id: string;
            /** Scenario */
            scenario: string;
            /**
             * Status
             * @enum {string}
             */
            status: "running" | "completed" | "stopped" | "failed" | "interrupted";
            /** Stop Reason */
            stop_reason: string | null;
            /** Target Generations */
            target_generations: number | null;
            /** Agent Provider */
            agent_provider: string;
            /** Executor Mode */
            executor_mode: string;
            /** Created At */
            created_at: string;
            /** Updated At */
            updated_at: string;
            /** Note */
            note: string | null;
            /** Message */
            message: string;
        };
        /** Stored */
        Stored: {
            /** Scenario */
            scenario: string;
            /** Ids */
            ids: string[];
            /** New */
            new: number;
            /** Unread Columns */
            unread_columns: string[];
            /**
             * Known
             * @default 0
             */
            known?: number;
            /**
             * Updated
             * @default 0
             */
            updated?: number;
            /**
             * Unrated
             * @default 0
             */
            unrated?: number;
            /** Unused Scores */
            unused_scores?: string[];
            /** Left Out */
            left_out?: {
                [key: string]: number;
            };
            live?: components["schemas"]["Counted"] | null;
        };
        /** StudentResult */
        StudentResult: {
            /**
             * History
             * @description The git command that shows the experiments.
             */
            history: string;
            training?: components["schemas"]["Training"] | null;
            /** Trial Run */
            trial_run?: string | null;
            comparison?: components["schemas"]["Comparison"] | null;
        };
        /** StudyResult */
        StudyResult: {
            /**
             * File
             * @description The name of the source, under knowledge/<scenario>/ and the run's artifacts/.
             */
            file: string;
            /** Figures */
            figures: string;
            /** Before */
            before: number | null;
            /**
             * After
             * @description Geometric means, of the served source and of the draft: on the trial's cases if there was one.
             */
            after: number | null;
            /**
             * Hardware
             * @default
             */
            hardware?: string;
            /** Reach */
            reach?: ("portable" | "partially transferring" | "specialist" | "plateau" | "untested") | null;
            /** Axes */
            axes?: {
                [key: string]: "holds" | "not shown" | "untested";
            };
            /** Transfers */
            transfers?: components["schemas"]["Transfer"][];
            /**
             * History
             * @description The git command that shows it.
             * @default
             */
            history?: string;
        };
        /** Task */
        Task: {
            /**
             * Id
             * @description Tells apart records that are otherwise the same.
             * @default
             */
            id?: string;
            /** Input */
            input: string;
            /** Output */
            output: string;
            /** Outcome */
            outcome: boolean | number;
            /**
             * Time
             * @description When it finished, in ISO 8601. With it, a record is known when sent again.
             */
            time: string;
            /** Seconds */
            seconds?: number | null;
            /** Expected */
            expected?: string | null;
            /**
             * Feedback
             * @default
             */
            feedback?: string;
            /**
             * Subtask
             * @default
             */
            subtask?: string;
            /**
             * Unit
             * @description With `bundle`, it counts in the live trial.
             */
            unit?: string | number | null;
            /** Bundle */
            bundle?: string | null;
        };
        /** Tasks */
        Tasks: {
            /** Records */
            records: components["schemas"]["Task"][];
        };
        /**
         * Training
         * @description A finished one, as users see it.
         */
        Training: {
            /** Model */
            model: string;
            /** Scenario */
            scenario: string;
            /** Student */
            student: string;
            /**
             * Backend
             * @enum {string}
             */
            backend: "torch" | "cuda" | "mlx";
            /** Device */
            device: string;
            /** Examples */
            examples: number;
            /** Model Labelled */
            model_labelled: number;
            /** Steps */
            steps: number;
            /** Planned Steps */
            planned_steps: number;
            /**
             * Seconds
             * @description With the experiments.
             */
            seconds: number;
            /** Validation Loss */
            validation_loss: number;
            /** Best Step */
            best_step?: number | null;
            /**
             * Stopped Early
             * @default false
             */
            stopped_early?: boolean;
        };
        /** Transfer */
        Transfer: {
            /** Axis */
            axis: string;
            /** Target */
            target: string;
            /** Held */
            held: boolean;
            /** Finding */
            finding: string;
        };
        /** TrialRecord */
        TrialRecord: {
            /** Id */
            id: number;
            /** Run Id */
            run_id: string;
            /** Created At */
            created_at: string;
            /** State */
            state: string;
            /** Level */
            level: number;
            /** Incumbent */
            incumbent: string;
            /** Candidate */
            candidate: string;
            /** Change */
            change: string;
            verdict: components["schemas"]["Verdict"] | null;
            /**
             * Credit
             * @description By component id; empty unless the trial promoted.
             */
            credit: {
                [key: string]: "causal" | "paired" | "correlated";
            };
            /**
             * Live
             * @default false
             */
            live?: boolean;
            /**
             * Models
             * @description Those that answered for the candidate.
             * @default []
             */
            models?: string[];
        };
        /** TrialView */
        TrialView: {
            /** Id */
            id: number;
            /** Scenario */
            scenario: string;
            /** Run Id */
            run_id: string;
            /** Created At */
            created_at: string;
            /**
             * State
             * @enum {string}
             */
            state: "open" | "paused" | "closed";
            /**
             * Served
             * @description The bundle that was served when the trial opened.
             */
            served: string;
            /** Candidate */
            candidate: string;
            /** Change */
            change: string;
            /**
             * Planned
             * @description The most pairs that it may play.
             */
            planned: number;
            /** Level */
            level: number;
            /**
             * Bar
             * @description The gain that has to be proven: 0, or less when no worse is enough.
             */
            bar: number;
            /**
             * Span
             * @description Set in a study, where a difference d of scores stands for a ratio of 2 ** (d * span).
             */
            span: number;
            /**
             * Looks
             * @description The gain and its interval as pairs came in. The last is the latest.
             */
            looks: components["schemas"]["Look"][];
            verdict: components["schemas"]["Verdict"] | null;
            hold: components["schemas"]["Holding"] | null;
            /**
             * Remarks
             * @description Whose draft it tried if two runs had a part in it, and how its winner stopped being served.
             */
            remarks: string[];
        };
        /**
         * Tried
         * @description A trial as it stands today.
         */
        Tried: {
            /** Trial */
            trial: number;
            /** Change */
            change: string;
            verdict: components["schemas"]["Verdict"] | null;
            hold: components["schemas"]["Hold"] | null;
            /**
             * Whose
             * @description Whose draft was tried, if one run opened the trial and another took it up.
             * @default
             */
            whose?: string;
            /**
             * Since
             * @description How its winner stopped being served, if it has.
             * @default
             */
            since?: string;
        };
        /** Verdict */
        Verdict: {
            /**
             * Decision
             * @enum {string}
             */
            decision: "promoted" | "refused" | "inconclusive" | "vetoed" | "superseded" | "held" | "rejected";
            /** Effect */
            effect: number;
            /** Low */
            low: number;
            /** High */
            high: number;
            /** Pairs */
            pairs: number;
            /**
             * Level
             * @description The chance of a false promotion that the trial was allowed; also that of each bound being wrong.
             */
            level: number;
            /** Reason */
            reason: string;
            /**
             * Span
             * @description Set in a study, where a difference d of scores stands for a ratio of 2 ** (d * span).
             * @default 0
             */
            span?: number;
            /**
             * Live
             * @description It is from real traffic, and `pairs` counts the units of both sides.
             * @default false
             */
            live?: boolean;
        };
        /** Withdrawal */
        Withdrawal: {
            /** Scenario */
            scenario: string;
            /** Record */
            record: string | null;
            /** Entries */
            entries: string[];
            /** Still Served */
            still_served: string[];
        };
    };
    responses: never;
    parameters: never;
    requestBodies: never;
    headers: never;
    pathItems: never;
}
export type $defs = Record<string, never>;
export interface operations {
    get_overview: {
        parameters: {
            query?: {
                /** @description The most items of each list. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Overview"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_diff: {
        parameters: {
            query: {
                /** @description A bundle's digest, or its start. */
                before: string;
                /** @description A bundle's digest, or its start. */
                after: string;
                /** @description The most items of each list. */
                limit?: number;
            };
            header?: never;
            path?: never;
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Diff"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_report: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/html": string;
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "text/html": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_run: {
        parameters: {
            query?: {
                /** @description Leave out the points up to this one. */
                after?: number;
                /** @description Of the run that `after` counts in. If it differs, no point is left out. */
                created_at?: string | null;
            };
            header?: never;
            path: {
                run_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["RunView"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_generation: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                run_id: string;
                number: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["GenerationView"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_replay: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                run_id: string;
                number: number;
                case: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": string[];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    stop_run: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                run_id: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StoppedRun"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_scenario: {
        parameters: {
            query?: {
                /** @description The most items of each list. */
                limit?: number;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["ScenarioView"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_evidence: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Evidence"][];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    roll_back: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Rollback"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["History"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    add_hint: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Hint"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Hinted"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    withdraw_entry: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
                entry: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Withdrawal"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    score_output: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Score"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["HumanScore"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    load_context: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Asked"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Shown"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_served: {
        parameters: {
            query?: {
                /** @description The SHA-256 of the copy at hand. */
                known?: string;
            };
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": unknown;
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    add_records: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Tasks"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Stored"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    report_outcomes: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody: {
            content: {
                "application/json": components["schemas"]["Outcomes"];
            };
        };
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Counted"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    stop_live_trial: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                trial: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["LiveStatus"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    approve: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                trial: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TrialView"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    reject: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                trial: number;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["TrialView"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    get_night: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["NightView"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
    stop_night: {
        parameters: {
            query?: never;
            header?: never;
            path: {
                name: string;
            };
            cookie?: never;
        };
        requestBody?: never;
        responses: {
            /** @description Successful Response */
            200: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["StoppedNight"];
                };
            };
            /** @description A refusal or a failure */
            default: {
                headers: {
                    [name: string]: unknown;
                };
                content: {
                    "application/json": components["schemas"]["Problem"];
                };
            };
        };
    };
}
