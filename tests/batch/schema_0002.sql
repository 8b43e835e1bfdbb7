-- A batch as the second schema stored it. Never edit this: every release must resume it.
BEGIN TRANSACTION;
CREATE TABLE react_agent_batch_rows (
	batch TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	charged TEXT NOT NULL, 
	result TEXT, 
	PRIMARY KEY (batch, "key")
);
INSERT INTO "react_agent_batch_rows" VALUES('questions@9f83e37c','2c7d2dcad3ae858a5955f87bf21f06af-1','0','{"run_id": "01a2af57-7079-77bc-8966-184ff8de1228", "output": "Paris", "reason": "final_answer", "iterations": 1, "elapsed": 0.002, "cost": null, "forced": false, "correct": null}');
CREATE TABLE react_agent_batches (
	id TEXT NOT NULL, 
	process TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "react_agent_batches" VALUES('questions@9f83e37c',NULL);
CREATE TABLE react_agent_documents (
	run INTEGER NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "react_agent_documents" VALUES(1,'{"format": 1, "reason": "final_answer", "details": {}, "answer_source": "model", "input": "Where?", "output": "Paris", "iterations": 1, "elapsed": 0.0016930960000536288, "steps": [], "usage": {"input_tokens": 2, "output_tokens": 12, "cost": null, "estimated": false, "model_calls": 1, "tool_calls": 0}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2af57-7079-77bc-8966-184ff8de1228", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-25T22:34:32.954925+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["batch:questions@9f83e37c"], "correct": null, "has_text": true}');
CREATE TABLE react_agent_runs (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	parent_id TEXT, 
	microseconds BIGINT NOT NULL, 
	kind TEXT NOT NULL, 
	reason TEXT NOT NULL, 
	model TEXT, 
	preset TEXT, 
	iterations INTEGER NOT NULL, 
	elapsed DOUBLE NOT NULL, 
	cost DOUBLE, 
	own_cost DOUBLE NOT NULL, 
	own_input_tokens BIGINT NOT NULL, 
	own_output_tokens BIGINT NOT NULL, 
	unanswered SMALLINT NOT NULL, 
	confidence DOUBLE, 
	correct SMALLINT, 
	PRIMARY KEY (number)
);
INSERT INTO "react_agent_runs" VALUES(1,'01a2af57-7079-77bc-8966-184ff8de1228',NULL,1798238072954925,'agent','final_answer','scripted',NULL,1,0.0017,NULL,0.0,2,12,0,NULL,NULL);
CREATE TABLE react_agent_steps (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	tool TEXT, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run, position)
);
INSERT INTO "react_agent_steps" VALUES(1,0,'answer',NULL,'{"iteration": 1, "reply": "Thought: I know the answer.\nFinal Answer: Paris", "action": null, "observation": null, "status": "answer", "error": null, "usage": {"input_tokens": 2, "output_tokens": 12, "cost": null, "estimated": false, "model_calls": 1, "tool_calls": 0}, "elapsed": 0.0016583750002610032, "confidence": null}');
CREATE TABLE react_agent_tags (
	run INTEGER NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (run, tag)
);
INSERT INTO "react_agent_tags" VALUES(1,'batch:questions@9f83e37c');
CREATE TABLE react_agent_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT react_agent_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "react_agent_version" VALUES('0002');
CREATE UNIQUE INDEX react_agent_by_id ON react_agent_runs (id);
CREATE INDEX react_agent_by_time ON react_agent_runs (microseconds);
CREATE INDEX react_agent_by_tag ON react_agent_tags (tag);
CREATE INDEX react_agent_by_status ON react_agent_steps (status, run, tool);
CREATE INDEX react_agent_by_iterations ON react_agent_runs (reason, iterations, unanswered, own_cost, own_input_tokens, own_output_tokens, correct, kind, model, preset, microseconds);
CREATE INDEX react_agent_by_elapsed ON react_agent_runs (reason, elapsed, kind, model, preset, microseconds);
CREATE INDEX react_agent_by_cost ON react_agent_runs (reason, cost, kind, model, preset, microseconds);
COMMIT;
