-- A database as the first schema stored it. Never edit this: every release must open it.
BEGIN TRANSACTION;
CREATE TABLE react_agent_documents (
	run INTEGER NOT NULL, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run)
);
INSERT INTO "react_agent_documents" VALUES(1,'{"format": 1, "reason": "final_answer", "details": {}, "answer_source": "model", "input": "What is 25 * 4 + 10?", "output": "一百一十", "iterations": 2, "elapsed": 0.005023104999963834, "steps": [], "usage": {"input_tokens": 357, "output_tokens": 29, "cost": "0.0011825", "estimated": false, "model_calls": 2, "tool_calls": 1}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2af26-52f2-76e7-8958-c30b5a14cb78", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-25T21:40:54.135289+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": ["maths"], "correct": null, "has_text": true}');
INSERT INTO "react_agent_documents" VALUES(2,'{"format": 1, "reason": "max_iterations", "details": {"max_iterations": 1}, "answer_source": "forced", "input": "What is 1/0?", "output": "The run stopped early (max_iterations), without a final answer.\nLast observation: Error: Division by zero is undefined.", "iterations": 1, "elapsed": 0.0023120559999370016, "steps": [], "usage": {"input_tokens": 166, "output_tokens": 15, "cost": "0.000565", "estimated": false, "model_calls": 1, "tool_calls": 1}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "confidence": null, "abandoned": [], "closing_error": null, "id": "01a2af26-5304-77a9-b62a-8363b756d86e", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-25T21:40:54.150580+00:00", "kind": "agent", "model": "scripted", "preset": null, "tags": [], "correct": null, "has_text": true}');
INSERT INTO "react_agent_documents" VALUES(3,'{"format": 1, "reason": "mine", "details": {"note": "logged"}, "answer_source": null, "input": null, "output": null, "iterations": 0, "elapsed": 0.0, "steps": [], "usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "nested_usage": {"input_tokens": 0, "output_tokens": 0, "cost": "0", "estimated": false, "model_calls": 0, "tool_calls": 0}, "confidence": null, "abandoned": [], "closing_error": null, "id": "852841f1-eee4-4df0-b39e-6274a4646882", "parent_id": null, "resumed_id": null, "timestamp": "2026-12-25T21:40:54.151751+00:00", "kind": "agent", "model": null, "preset": null, "tags": [], "correct": null, "has_text": true}');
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
INSERT INTO "react_agent_runs" VALUES(1,'01a2af26-52f2-76e7-8958-c30b5a14cb78',NULL,1798234854135289,'agent','final_answer','scripted',NULL,2,0.00503,0.00119,0.0011825,357,29,0,NULL,1);
INSERT INTO "react_agent_runs" VALUES(2,'01a2af26-5304-77a9-b62a-8363b756d86e',NULL,1798234854150580,'agent','max_iterations','scripted',NULL,1,0.00232,0.000565,0.000565,166,15,1,NULL,NULL);
INSERT INTO "react_agent_runs" VALUES(3,'852841f1-eee4-4df0-b39e-6274a4646882',NULL,1798234854151751,'agent','mine',NULL,NULL,0,0.0,0.0,0.0,0,0,1,NULL,NULL);
CREATE TABLE react_agent_steps (
	run INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	status TEXT NOT NULL, 
	tool TEXT, 
	document TEXT NOT NULL, 
	PRIMARY KEY (run, position)
);
INSERT INTO "react_agent_steps" VALUES(1,0,'ok','calculator','{"iteration": 1, "reply": "Thought: I need a tool.\nAction: calculator\nAction Input: 25 * 4 + 10", "action": {"tool": "calculator", "tool_input": "25 * 4 + 10", "call_id": null}, "observation": "110", "status": "ok", "error": null, "usage": {"input_tokens": 168, "output_tokens": 17, "cost": "0.00059", "estimated": false, "model_calls": 1, "tool_calls": 1}, "elapsed": 0.0042051489999721525, "confidence": null}');
INSERT INTO "react_agent_steps" VALUES(1,1,'answer',NULL,'{"iteration": 2, "reply": "Thought: I know the answer.\nFinal Answer: 一百一十", "action": null, "observation": null, "status": "answer", "error": null, "usage": {"input_tokens": 189, "output_tokens": 12, "cost": "0.0005925", "estimated": false, "model_calls": 1, "tool_calls": 0}, "elapsed": 0.004999370000405179, "confidence": null}');
INSERT INTO "react_agent_steps" VALUES(2,0,'failed','calculator','{"iteration": 1, "reply": "Thought: I need a tool.\nAction: calculator\nAction Input: 1/0", "action": {"tool": "calculator", "tool_input": "1/0", "call_id": null}, "observation": "Error: Division by zero is undefined.", "status": "failed", "error": "Error: Division by zero is undefined.", "usage": {"input_tokens": 166, "output_tokens": 15, "cost": "0.000565", "estimated": false, "model_calls": 1, "tool_calls": 1}, "elapsed": 0.002209274000051664, "confidence": null}');
CREATE TABLE react_agent_tags (
	run INTEGER NOT NULL, 
	tag TEXT NOT NULL, 
	PRIMARY KEY (run, tag)
);
INSERT INTO "react_agent_tags" VALUES(1,'maths');
CREATE TABLE react_agent_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT react_agent_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "react_agent_version" VALUES('0001');
CREATE UNIQUE INDEX react_agent_by_id ON react_agent_runs (id);
CREATE INDEX react_agent_by_time ON react_agent_runs (microseconds);
CREATE INDEX react_agent_by_tag ON react_agent_tags (tag);
CREATE INDEX react_agent_by_status ON react_agent_steps (status, run, tool);
CREATE INDEX react_agent_by_iterations ON react_agent_runs (reason, iterations, unanswered, own_cost, own_input_tokens, own_output_tokens, correct, kind, model, preset, microseconds);
CREATE INDEX react_agent_by_elapsed ON react_agent_runs (reason, elapsed, kind, model, preset, microseconds);
CREATE INDEX react_agent_by_cost ON react_agent_runs (reason, cost, kind, model, preset, microseconds);
COMMIT;
