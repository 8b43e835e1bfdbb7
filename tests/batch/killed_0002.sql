-- A batch that release 0.1 was killed in the middle of. Never edit this: every release must resume it.
BEGIN TRANSACTION;
CREATE TABLE react_agent_batch_rows (
	batch TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	charged TEXT NOT NULL, 
	result TEXT, 
	PRIMARY KEY (batch, "key")
);
INSERT INTO "react_agent_batch_rows" VALUES('questions@f7707070','db57527ca1b76d7cb5c7778318774142-1','0','{"run_id": "01a2b440-98ee-74df-b381-fb7f687bc971", "output": "Paris", "reason": "final_answer", "iterations": 1, "elapsed": 0.013, "cost": null, "forced": false, "correct": null}');
INSERT INTO "react_agent_batch_rows" VALUES('questions@f7707070','c92ef1859d86c88191bce2bef933e0c8-1','0','{"run_id": "01a2b440-9aaf-710b-a595-3708194fc3bd", "output": "The run stopped early (max_iterations), without a final answer.\nLast observation: Italy", "reason": "max_iterations", "iterations": 1, "elapsed": 0.008, "cost": null, "forced": true, "correct": null}');
INSERT INTO "react_agent_batch_rows" VALUES('questions@f7707070','dc17cae871ff131429a83e18df0a0614-1','0',NULL);
CREATE TABLE react_agent_batches (
	id TEXT NOT NULL, 
	process TEXT, 
	PRIMARY KEY (id)
);
INSERT INTO "react_agent_batches" VALUES('questions@f7707070','["vm", 19861, 1798320447.78]');
CREATE TABLE react_agent_documents (
	run INTEGER NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "react_agent_documents" VALUES(1,'{"format": 1, "reason": "final_answer", "details": {}, "answer_source": "model", "input": "France?", "output": "Paris", "iterations": 1, "elapsed": 0.013379132999943977, "steps": [], "usage": {"input_tokens": 132, "output_tokens": 12, "cost": null, "estimated": false, "model_calls": 1, "tool_calls": 0}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2b440-98ee-74df-b381-fb7f687bc971", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-26T21:27:42.075918+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["batch:questions@f7707070"], "correct": null, "has_text": true}');
INSERT INTO "react_agent_documents" VALUES(2,'{"format": 1, "reason": "max_iterations", "details": {"max_iterations": 1}, "answer_source": "forced", "input": "Italy?", "output": "The run stopped early (max_iterations), without a final answer.\nLast observation: Italy", "iterations": 1, "elapsed": 0.00799582299987378, "steps": [], "usage": {"input_tokens": 132, "output_tokens": 14, "cost": null, "estimated": false, "model_calls": 1, "tool_calls": 1}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2b440-9aaf-710b-a595-3708194fc3bd", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-26T21:27:42.519790+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["batch:questions@f7707070"], "correct": null, "has_text": true}');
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
INSERT INTO "react_agent_runs" VALUES(1,'01a2b440-98ee-74df-b381-fb7f687bc971',NULL,1798320462075918,'agent','final_answer','scripted',NULL,1,0.0134,NULL,0.0,132,12,0,NULL,NULL);
INSERT INTO "react_agent_runs" VALUES(2,'01a2b440-9aaf-710b-a595-3708194fc3bd',NULL,1798320462519790,'agent','max_iterations','scripted',NULL,1,0.008,NULL,0.0,132,14,1,NULL,NULL);
CREATE TABLE react_agent_steps (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	tool TEXT, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run, position)
);
INSERT INTO "react_agent_steps" VALUES(1,0,'answer',NULL,'{"iteration": 1, "reply": "Thought: I know the answer.\nFinal Answer: Paris", "action": null, "observation": null, "status": "answer", "error": null, "usage": {"input_tokens": 132, "output_tokens": 12, "cost": null, "estimated": false, "model_calls": 1, "tool_calls": 0}, "elapsed": 0.013305082999977458, "confidence": null}');
INSERT INTO "react_agent_steps" VALUES(2,0,'ok','echo','{"iteration": 1, "reply": "Thought: I need a tool.\nAction: echo\nAction Input: Italy", "action": {"tool": "echo", "tool_input": "Italy", "call_id": null}, "observation": "Italy", "status": "ok", "error": null, "usage": {"input_tokens": 132, "output_tokens": 14, "cost": null, "estimated": false, "model_calls": 1, "tool_calls": 1}, "elapsed": 0.007726721999915753, "confidence": null}');
CREATE TABLE react_agent_tags (
	run INTEGER NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (run, tag)
);
INSERT INTO "react_agent_tags" VALUES(1,'batch:questions@f7707070');
INSERT INTO "react_agent_tags" VALUES(2,'batch:questions@f7707070');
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
